checkpoint_dep = declare_dependency(
  link_whole: static_library(
    'checkpoint',
    'core/directory.c',
    'core/local_tier.c',
    'core/staging.c',
    'regions/choice.c',
    'regions/region_writer.c',
    'regions/registry.c',
    'regions/restore.c',
    'saver.c',
    dependencies: proto_dep,
    pic: true,
  ),
  dependencies: rank_dep,
)

# A layer links one of these two. Without images, its programs can still save regions.
no_image_dep = declare_dependency(
  link_whole: static_library('no-image', 'image/unsupported.c', dependencies: proto_dep, pic: true),
)
image_dep = no_image_dep
if has_images
  image_lib = static_library(
    'image',
    'image/capture.c',
    'image/churn.c',
    'image/imager.c',
    'image/pinned.c',
    'image/precopy.c',
    'image/writer.c',
    first_mpi_sources,
    resource_sources,
    dependencies: proto_dep,
    pic: true,
  )
  # Bound at once: the dynamic loader must not run while threads are frozen.
  image_dep = declare_dependency(
    link_whole: image_lib,
    link_args: '-Wl,-z,now',
    dependencies: [hooks_dep, watch_dep],
  )
endif
