platform_sources = files(
  'arena.c',
  'build_id.c',
  'children.c',
  'headroom.c',
  'imports.c',
  'io.c',
  'library_path.c',
  'node.c',
  'procfs.c',
  'spawn.c',
  'thread.c',
)
if has_images
  platform_sources += [files('direct_calls.c', 'glibc.c', 'glibc_probe.c'), machine_sources]
endif
platform_dep = declare_dependency(
  link_with: static_library('platform', platform_sources, dependencies: common_dep, pic: true),
  dependencies: [common_dep, dependency('threads'), cc.find_library('dl', required: false)],
)

# For the two halves of a process. Linked whole, since nothing refers to an interposer.
if has_images
  configure_file(input: 'versions.map.in', output: 'versions.map', configuration: {'VERSION': oldest_glibc})
  watch_dep = declare_dependency(
    link_whole: static_library(
      'watch',
      'watch/descriptor_watch.c',
      'watch/load_time.c',
      'watch/mapping_watch.c',
      'watch/releases.c',
      dependencies: platform_dep,
      pic: true,
    ),
    link_args: '-Wl,--version-script=' + meson.current_build_dir() / 'versions.map',
    dependencies: platform_dep,
  )
endif
