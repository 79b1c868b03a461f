# Under the prefix, where systemd looks for both /usr and /usr/local, so that no prefix needs root.
unit_dir = 'lib' / 'systemd' / 'system'

foreach unit : ['ckptd.service', 'ckpt-exporter.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'BIN_DIR': prefix / get_option('bindir')},
    install_dir: unit_dir,
  )
endforeach
install_data('ckptd.socket', install_dir: unit_dir)
install_data('ckptd.conf', install_dir: get_option('datadir') / 'doc' / 'ckptd' / 'examples')
