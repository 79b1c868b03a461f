if has_images
  image_sources = files(
    'attributes.c',
    'capture.c',
    'children.c',
    'clocks.c',
    'deadlines.c',
    'descriptors.c',
    'directory.c',
    'files.c',
    'first_mpi.c',
    'headroom.c',
    'imager.c',
    'libraries.c',
    'memory.c',
    'shared_memory.c',
    'signals.c',
    'survey.c',
    'threads/freezer.c',
    'threads/identity.c',
    'threads/interruption.c',
    'timers.c',
    'writer.c',
  )
  image_deps = [process_dep]
else
  image_sources = files('unsupported.c')
  image_deps = [proto_dep]
endif

image_lib = static_library('image', image_sources, dependencies: proto_dep, pic: true)
# Bound at once: the dynamic loader must not run while threads are frozen.
image_dep = declare_dependency(link_whole: image_lib, link_args: '-Wl,-z,now', dependencies: image_deps)
