# What build.py needs to know of this build.
mpi_lines = []
foreach mpi : mpis
  mpi_lines += '@0@ = @1@ @2@'.format(mpi['name'], mpi['family'], mpi['mpicc'])
endforeach
configure_file(
  input: 'build.ini.in',
  output: 'build.ini',
  configuration: {
    'BIN_DIR': prefix / get_option('bindir'),
    'LIB_DIR': prefix / get_option('libdir'),
    'PREFIX': prefix,
    'MPIS': '\n'.join(mpi_lines),
  },
)
