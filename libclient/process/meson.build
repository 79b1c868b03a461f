process_reading_sources = files('../machine/x86_64.c', 'build_id.c', 'procfs.c')

# What both halves need in order to look at their own process. Linked whole, for its interposers.
process_lib = static_library(
  'process',
  process_reading_sources,
  'descriptor_watch.c',
  'glibc.c',
  'mapping_watch.c',
  dependencies: store_dep,
  pic: true,
)
process_dep = declare_dependency(
  link_whole: process_lib,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'versions.map',
  dependencies: [store_dep, dependency('threads'), cc.find_library('dl', required: false)],
)
