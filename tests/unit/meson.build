cmocka_dep = dependency('cmocka')
subdir('common')
subdir('daemon')
subdir('store')
