executable(
  'ckpt-sweeper',
  'main.c',
  dependencies: store_dep,
  install: true,
  install_dir: private_dir,
)
