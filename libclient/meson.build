subdir('mpi/discovery')
subdir('store')
subdir('image')
subdir('restorer')
