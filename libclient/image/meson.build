image_lib = static_library(
  'image',
  'unsupported.c',
  dependencies: proto_dep,
  pic: true,
)
image_dep = declare_dependency(link_whole: image_lib, dependencies: proto_dep)
