subdir('mpi/discovery')
subdir('profile')
subdir('runtime')
subdir('store')

# As machine/machine.h has it.
has_images = host_machine.cpu_family() == 'x86_64' and cc.has_header_symbol('features.h', '__GLIBC__')
summary('Process images', has_images ? 'yes' : 'no: they need x86-64 and glibc')
if has_images
  subdir('process')
  subdir('annotations')
subdir('restorer')
endif
subdir('image')
subdir('api')
subdir('mpi')
subdir('pmix')
