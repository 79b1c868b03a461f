# For a layer without images, whose programs can still save regions.
no_image_dep = declare_dependency(
  link_whole: static_library(
    'no-image',
    '../process/procfs.c',
    'directory.c',
    'headroom.c',
    'unsupported.c',
    dependencies: proto_dep,
    pic: true,
  ),
  dependencies: store_dep,
)

image_dep = no_image_dep
if has_images
  image_lib = static_library(
    'image',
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
    dependencies: proto_dep,
    pic: true,
  )
  # Bound at once: the dynamic loader must not run while threads are frozen.
  image_dep = declare_dependency(
    link_whole: image_lib,
    link_args: '-Wl,-z,now',
    dependencies: process_dep,
  )
endif
