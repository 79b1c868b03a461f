subdir('unit')
subdir('programs')
subdir('harness')
