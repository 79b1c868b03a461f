install_data(
  'socket_ring.c',
  'stencil.c',
  'stencil.f90',
  install_dir: get_option('datadir') / 'doc' / 'ckptd' / 'examples',
)

# Tests build them as a user would. Building them here as well holds them to the project's warnings.
if get_option('tests') and mpis.length() > 0
  executable('stencil', 'stencil.c', dependencies: [client_dep, mpis[0]['dep']])
  executable('socket_ring', 'socket_ring.c', dependencies: client_dep)
endif
