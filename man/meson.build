install_man('ckptd.8', 'ckpt-exporter.8')

fill_in = find_program('fill-in')
generated_pages = [['ckptd.conf', '5', 'settings', files('../systemd/ckptd.conf')]]
if meson.can_run_host_binaries()
  generated_pages += [['ckptctl', '1', 'commands', ckptctl]]
endif
foreach page : generated_pages
  name = page[0] + '.' + page[1]
  custom_target(
    name,
    input: name + '.in',
    output: name,
    command: [fill_in, page[2], '@INPUT@', page[3]],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page[1],
  )
endforeach

# Each page of the library, and the other functions that it describes.
library_pages = {
  'ckpt_protect': ['ckpt_restore', 'ckpt_safepoint', 'ckpt_saved_size', 'ckpt_unprotect'],
  'ckpt_request': ['ckpt_abort', 'ckpt_test', 'ckpt_wait', 'ckpt_warn'],
  'ckpt_set_callback': [],
  'ckpt_transport_open': [
    'ckpt_count_receive',
    'ckpt_count_send',
    'ckpt_transport_close',
    'ckpt_transport_poll',
  ],
  'ckptclient': ['ckpt_last_error', 'ckpt_strerror'],
}
foreach page, functions : library_pages
  install_man(page + '.3')
  foreach function : functions
    install_symlink(
      function + '.3',
      install_dir: get_option('mandir') / 'man3',
      pointing_to: page + '.3',
    )
  endforeach
endforeach
