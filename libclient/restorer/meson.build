image_reading_sources = files('addresses.c', 'image_check.c')

# One restorer serves every MPI: it loads the library that the snapshot names.
executable(
  'ckpt-restorer',
  image_reading_sources,
  'allocator.c',
  'lower_half.c',
  'main.c',
  'open_watch.c',
  'placement.c',
    'registration_cache.c',
  'surroundings.c',
  'trial.c',
  'world.c',
  dependencies: [watch_dep, restorer_resources_dep],
  export_dynamic: true,
  c_args: '-fPIC',
  kwargs: restorer_placement,
  install: true,
  install_dir: private_dir,
)
