# Of common/ and proto/, which every program links.
foreach name : ['channel', 'duration', 'endpoint', 'frame', 'map', 'settings', 'size', 'text']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [proto_dep, cmocka_dep]))
endforeach
