# Of the small pieces that many programs share.
foreach name : ['channel', 'duration', 'endpoint', 'frame', 'map', 'settings', 'size', 'text']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [proto_dep, cmocka_dep]))
endforeach
test('period', executable('test_period', 'test_period.c', dependencies: [common_dep, cmocka_dep, cc.find_library('m')]))
