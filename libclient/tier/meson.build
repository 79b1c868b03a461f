tier_lib = static_library(
  'tier',
  'errand.c',
  'folders.c',
  'parts.c',
  'retention.c',
  dependencies: store_dep,
  pic: true,
)
tier_dep = declare_dependency(link_with: tier_lib, dependencies: store_dep)
