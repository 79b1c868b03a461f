test(
  'restorer-soundness',
  executable(
    'test_soundness',
    'test_soundness.c',
    '../../../libclient/restorer/soundness.c',
    dependencies: [store_dep, cmocka_dep],
  ),
)
