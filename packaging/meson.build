configure_file(
  input: 'modulefile.in',
  output: meson.project_version(),
  configuration: {
    'BIN_DIR': prefix / get_option('bindir'),
    'LIB_DIR': prefix / get_option('libdir'),
    'MAN_DIR': prefix / get_option('mandir'),
  },
  install_dir: get_option('datadir') / 'modulefiles' / 'ckptd',
)
