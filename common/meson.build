common_lib = static_library(
  'common',
  'duration.c',
  'endpoint.c',
  'error.c',
  'map.c',
  'memory.c',
  'moment.c',
  'rank_ranges.c',
  'signals.c',
  'size.c',
  'text.c',
  'variables.c',
  include_directories: top_include,
  pic: true,
)
common_dep = declare_dependency(link_with: common_lib, include_directories: top_include)
