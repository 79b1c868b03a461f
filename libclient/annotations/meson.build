# A module, because it leaves the layer's symbol undefined.
shared_module(
  'ckptclient-annotations',
  'caliper.c',
  'kokkos.c',
  include_directories: top_include,
  dependencies: cc.find_library('dl', required: false),
  install: true,
)
