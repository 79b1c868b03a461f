if isal_dep.found()
  test(
    'mover-stripes',
    executable('test_stripes', 'test_stripes.c', stripes_source, dependencies: [common_dep, isal_dep, cmocka_dep]),
  )
endif
