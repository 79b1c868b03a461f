# Finds the MPIs to build for, by asking their compiler wrappers. Each entry of `mpis` has:
#   name     as in libckptclient-NAME.so; the family, unless the user gave one
#   family   "openmpi" or "mpich"
#   mpicc    the wrapper's path
#   library  the path of its C library
#   headers  a dependency that only compiles against it
#   dep      a dependency that links it too

fs = import('fs')

wanted = []
foreach entry : get_option('mpi')
  if entry == 'auto'
    foreach command : ['mpicc', 'mpicc.openmpi', 'mpicc.mpich']
      wrapper = find_program(command, required: false)
      if wrapper.found()
        wanted += {'name': '', 'mpicc': wrapper.full_path()}
      endif
    endforeach
  elif entry.split('=').length() == 2
    wanted += {'name': entry.split('=')[0], 'mpicc': entry.split('=')[1]}
  else
    error('-Dmpi takes "auto" and NAME=/path/to/mpicc, not "' + entry + '"')
  endif
endforeach

mpis = []
mpi_names = []
foreach candidate : wanted
  include_args = []
  library_dirs = []
  library_name = ''
  foreach word : run_command(candidate['mpicc'], '-show', check: true).stdout().split()
    if word.startswith('-I')
      include_args += ['-isystem', word.substring(2)]
    elif word.startswith('-L')
      library_dirs += word.substring(2)
    elif word in ['-lmpi', '-lmpich']
      library_name = 'lib' + word.substring(2) + '.so'
    endif
  endforeach

  family = ''
  foreach macro, macro_family : {'OPEN_MPI': 'openmpi', 'MPICH_NUMVERSION': 'mpich'}
    if cc.get_define(macro, prefix: '#include <mpi.h>', args: include_args) != ''
      family = macro_family
    endif
  endforeach
  if family == '' or library_name == ''
    warning(candidate['mpicc'] + ' is neither Open MPI nor MPICH, so it gets no layer')
    continue
  endif
  name = candidate['name'] != '' ? candidate['name'] : family
  if name in mpi_names
    continue
  endif

  library = run_command(cc.cmd_array(), '-print-file-name=' + library_name, check: true).stdout().strip()
  foreach directory : library_dirs
    if fs.exists(directory / library_name)
      library = directory / library_name
      break
    endif
  endforeach

  headers = declare_dependency(compile_args: include_args)
  mpi_names += name
  mpis += {
    'name': name,
    'family': family,
    'mpicc': candidate['mpicc'],
    'library': library,
    'include_args': include_args,
    'headers': headers,
    'dep': declare_dependency(
      dependencies: headers,
      link_args: [library, '-Wl,-rpath,' + fs.parent(library)],
    ),
  }
endforeach

summary('MPI layers', mpi_names.length() > 0 ? ', '.join(mpi_names) : 'none: no MPI was found')
