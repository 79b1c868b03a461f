subdir('mpi/discovery')
subdir('profile')
subdir('runtime')
subdir('store')

# As machine/machine.h has it.
has_images = get_option('images').require(
  host_machine.cpu_family() == 'x86_64' and cc.has_header_symbol('features.h', '__GLIBC__'),
  error_message: 'process images need x86-64 and glibc',
).allowed()
summary('Process images', has_images ? 'yes' : 'no: they need x86-64, glibc and -Dimages')
if has_images
  subdir('process')
  subdir('annotations')
  subdir('restorer')
endif
subdir('image')
subdir('api')
subdir('mpi')
subdir('pmix')
