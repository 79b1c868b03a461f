# One restorer serves every MPI: it loads the library that the snapshot names.
executable(
  'ckpt-restorer',
  'addresses.c',
  'candidates.c',
  'descriptors.c',
  'files.c',
  'lower_half.c',
  'main.c',
  'memory.c',
  'world.c',
  dependencies: process_dep,
  export_dynamic: true,
  pie: true,
  install: true,
  install_dir: private_dir,
)
