# In the order of docs/architecture.md: each folder uses only those before it.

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
