# In the order of docs/architecture.md: each folder uses only those before it.

# As platform/machine.h has it.
has_images = get_option('images').require(
  host_machine.cpu_family() == 'x86_64' and cc.has_header_symbol('features.h', '__GLIBC__'),
  error_message: 'process images need x86-64 and glibc',
).allowed()
summary('Process images', has_images ? 'yes' : 'no: they need x86-64, glibc and -Dimages')

subdir('mpi/discovery')

subdir('include')
subdir('platform')
subdir('store')
subdir('tier')
subdir('heartbeat')
subdir('mover')
subdir('sweeper')
subdir('journal')
subdir('launch')
subdir('steps')
if has_images
  subdir('hooks')
endif
subdir('participant')
subdir('rank')
subdir('resources')
subdir('checkpoint')
subdir('profile')
subdir('api')
subdir('mpi')
subdir('pmix')
if has_images
  subdir('serial')
  subdir('annotations')
  subdir('restorer')
endif
