subdir('unit')
subdir('programs')
