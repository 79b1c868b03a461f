# Finds the MPIs to build for, by asking their compiler wrappers. Each entry of `mpis` has:
#   name     as in libckptclient-NAME.so; the family, unless the user gave one
#   family   "openmpi", "mpich", or "abi" for the standard ABI as MPICH implements it
#   mpicc    the wrapper's path
#   library  the path of its C library
#   more_link_args  for what else of it a program needs
#   headers  a dependency that only compiles against it
#   dep      a dependency that links it too

fs = import('fs')

wanted = []
foreach entry : get_option('mpi')
  if entry == 'auto'
    foreach command : ['mpicc', 'mpicc.openmpi', 'mpicc.mpich', 'mpicc_abi']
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

cray_libraries = ['-lmpi_gnu', '-lmpi_cray', '-lmpi_intel', '-lmpi_nvidia', '-lmpi_aocc', '-lmpi_amd']
mpis = []
mpi_names = []
foreach candidate : wanted
  include_args = []
  library_dirs = []
  library_name = ''
  more_link_args = []
  shown = run_command(candidate['mpicc'], '-show', check: false)
  if shown.returncode() != 0
    # Cray's wrapper, which is called cc.
    shown = run_command(candidate['mpicc'], '--cray-print-opts=all', check: false)
  endif
  # Intel's wrapper quotes its paths, and Cray's joins its libraries with commas.
  foreach word : shown.stdout().replace('"', '').replace(',', ' ').split()
    if word.startswith('-I')
      include_args += ['-isystem', word.substring(2)]
    elif word == '-DMPI_ABI'
      include_args += word
    elif word.startswith('-L')
      library_dirs += word.substring(2)
    elif word == '-lopen_mpi'
      # Open MPI 6 keeps its predefined handles there.
      more_link_args += word
    elif word in ['-lmpi', '-lmpich', '-lmpi_abi'] or '_'.join(word.split('_')[0], word.split('_').get(1, '')) in cray_libraries
      library_name = 'lib' + word.substring(2) + '.so'
    endif
  endforeach

  family = ''
  foreach macro, macro_family : {'OPEN_MPI': 'openmpi', 'MPICH_NUMVERSION': 'mpich'}
    if cc.get_define(macro, prefix: '#include <mpi.h>', args: include_args) != ''
      family = macro_family
    endif
  endforeach
  if '-DMPI_ABI' in include_args
    family = 'abi'
  endif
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
    'more_link_args': ['-L' + fs.parent(library), more_link_args],
    'headers': headers,
    'dep': declare_dependency(
      dependencies: headers,
      link_args: [library, '-L' + fs.parent(library), more_link_args, '-Wl,-rpath,' + fs.parent(library)],
    ),
  }
endforeach

summary('MPI layers', mpi_names.length() > 0 ? ', '.join(mpi_names) : 'none: no MPI was found')
