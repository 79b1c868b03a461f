foreach name : ['addresses', 'alignment', 'config', 'rank_list', 'seal']
  test(
    'daemon-' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [daemon_logic_dep, cmocka_dep]),
  )
endforeach
