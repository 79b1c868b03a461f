fs = import('fs')

caliper_double = shared_library('caliper', 'caliper_double.c', include_directories: top_include, soversion: 2)
foreach release : ['4', '5']
  shared_module(
    'ldms-double-4.' + release,
    'ldms_double.c',
    c_args: '-DMINOR_RELEASE=' + release,
    dependencies: dependency('threads'),
  )
endforeach

# Debian's Kokkos. Meson need not know C++ for one program, and without either its tests skip.
kokkos_headers = '/usr/include/trilinos'
cxx = find_program('g++', required: false)

foreach mpi : mpis
  executable(
    'annotated.' + mpi['name'],
    'annotated.c',
    include_directories: top_include,
    link_with: caliper_double,
    dependencies: [mpi['dep'], dependency('threads')],
  )
  if mpi['name'] == 'openmpi' and cxx.found() and fs.exists(kokkos_headers / 'Kokkos_Core.hpp')
    custom_target(
      'kernels.' + mpi['name'],
      input: 'kernels.cc',
      output: 'kernels.' + mpi['name'],
      command: [
        cxx, '-std=c++14', '-DOMPI_SKIP_MPICXX', '-isystem', kokkos_headers, mpi['include_args'],
        '@INPUT@', '-o', '@OUTPUT@', '-ltrilinos_kokkoscore', mpi['library'], '-ldl',
      ],
      build_by_default: true,
    )
  endif
endforeach
