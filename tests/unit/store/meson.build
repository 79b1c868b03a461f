foreach name : ['directory', 'manifest', 'part']
  test(
    'store-' + name,
    executable('test_' + name, 'test_' + name + '.c', 'scratch.c', dependencies: [launch_dep, cmocka_dep]),
  )
endforeach
