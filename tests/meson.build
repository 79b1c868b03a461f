subdir('unit')
subdir('sim')
subdir('programs')
subdir('harness')
