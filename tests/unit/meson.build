cmocka_dep = dependency('cmocka')
subdir('common')
subdir('store')
