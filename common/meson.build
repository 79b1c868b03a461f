common_lib = static_library(
  'common',
  'duration.c',
  'endpoint.c',
  'error.c',
  'map.c',
  'memory.c',
  'size.c',
  'text.c',
  include_directories: top_include,
  pic: true,
)
common_dep = declare_dependency(link_with: common_lib, include_directories: top_include)
