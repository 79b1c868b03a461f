install_man('ckptd.8')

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
