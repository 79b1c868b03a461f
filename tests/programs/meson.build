# MPI programs for the system tests. Each is built once for each MPI, as MPI/NAME in this folder of
# the build directory, and is linked with support/ and with the bare MPI.

# NAME: its sources.
mpi_programs = {
  'api-listener': files('api/listener.c'),
  'api-misuse': files('api/misuse.c'),
  'api-reporter': files('api/reporter.c'),
  'api-safepoints': files('api/safepoints.c'),
  'bench-calls': files('bench/calls.c'),
  'bench-files': files('bench/files.c'),
  'bench-memory': files('bench/memory.c'),
  'cases': files(
    'cases/callbacks.c',
    'cases/case.c',
    'cases/collectives.c',
    'cases/communicators.c',
    'cases/computing.c',
    'cases/crowds.c',
    'cases/errors.c',
    'cases/files.c',
    'cases/large_counts.c',
    'cases/main.c',
    'cases/objects.c',
    'cases/p2p/blocked.c',
    'cases/p2p/delivery.c',
    'cases/p2p/partitioned.c',
    'cases/p2p/requests.c',
    'cases/p2p/sends.c',
    'cases/p2p/stash.c',
    'cases/p2p/synchronous.c',
    'cases/processes.c',
    'cases/refusals.c',
    'cases/stragglers.c',
    'cases/threads.c',
    'cases/windows/atomics.c',
    'cases/windows/epochs.c',
    'cases/windows/properties.c',
    'cases/windows/waits.c',
  ),
  'commander': files('commander.c'),
  'endings': files('endings.c'),
  'idle': files('idle.c'),
  'traffic': files('traffic.c'),
  'load': files('load.c'),
  'foreign_buffers': files('foreign_buffers.c'),
  'onlooker': files('onlooker.c'),
  'patterns': files('patterns.c'),
  'reporter': files('restart/reporter.c'),
  'restart-buffers': files('restart/buffers.c', 'restart/orders.c'),
  'restart-churn': files('restart/churn.c', 'restart/orders.c'),
  'restart-files': files('restart/files.c', 'restart/orders.c'),
  'restart-holder': files('restart/holder.c', 'restart/orders.c'),
  'restart-loner': files('restart/loner.c'),
  'restart-scribe': files('restart/scribe.c'),
  'restart-state': files('restart/orders.c', 'restart/state.c'),
  'restart-threads': files('restart/orders.c', 'restart/threads.c'),
  'restart-vectors': files('restart/orders.c', 'restart/vectors.c'),
  'sessions': files('sessions.c'),
  'shuffler': files('shuffler/main.c', 'shuffler/private.c', 'shuffler/shared.c'),
  'starved-calls': files('faults/allocator.c', 'faults/starved_calls.c'),
  'starved-rounds': files('faults/allocator.c', 'faults/starved_rounds.c'),
  'straggler': files('straggler.c'),
  'stubborn': files('stubborn.c'),
  'stuck': files('stuck.c'),
  'random': files(
    'random/collectives.c',
    'random/file.c',
    'random/main.c',
    'random/message.c',
    'random/patterns.c',
    'random/teams.c',
    'random/transfers.c',
    'random/windows.c',
  ),
}

support_sources = files(
  'fortran/bridge.c',
  'support/check.c',
  'support/collective.c',
  'support/completion.c',
  'support/pause.c',
  'support/payload.c',
  'support/transcript.c',
  'support/window.c',
)

# Each after the modules that it uses.
fortran_sources = files(
  'fortran/support.F90',
  'fortran/callbacks.F90',
  'fortran/conversions.F90',
  'fortran/rounds.F90',
  'fortran/spawning.F90',
  'fortran/main.F90',
)

gfortran = find_program('gfortran', required: false)
program_deps = [dependency('threads'), cc.find_library('m')]

foreach mpi : mpis
  support = static_library(
    'support-' + mpi['name'],
    support_sources,
    include_directories: top_include,
    dependencies: mpi['headers'],
  )
  foreach name, sources : mpi_programs
    uses_api = name.startswith('api-') or name == 'bench-memory'
    program = executable(
      name + '.' + mpi['name'],
      sources,
      include_directories: top_include,
      link_with: support,
      dependencies: [mpi['dep'], program_deps, uses_api ? client_dep : []],
      build_rpath: prefix / get_option('libdir'),
    )
    # Meson puts every target in the folder of its meson.build, so MPI/NAME is a hard link.
    custom_target(
      'place-' + name + '.' + mpi['name'],
      input: program,
      output: name + '.' + mpi['name'] + '.placed',
      command: [
        'sh', '-c', 'mkdir -p "$2" && ln -f "$1" "$2/$3" && touch "$4"', 'place',
        '@INPUT@', meson.current_build_dir() / mpi['name'], name, '@OUTPUT@',
      ],
      build_by_default: true,
    )
  endforeach

  # Meson need not know Fortran for these, and a machine without it only skips their tests.
  mpifort = find_program(mpi['mpicc'].replace('mpicc', 'mpifort'), required: false)
  has_mpi_4 = cc.has_header_symbol('mpi.h', 'MPI_SESSION_NULL', dependencies: mpi['headers'])
  has_fortran = gfortran.found() and mpifort.found() and mpi['family'] != 'abi' and not meson.is_cross_build()
  foreach binding : has_fortran ? ['mpif_h', 'mpi', 'mpi_f08'] : []
    # A package's modules may have been made by another release of the compiler.
    use_module = 'echo "use $2; end" | OMPI_FC=gfortran MPICH_FC=gfortran "$1" -fsyntax-only -ffree-form -x f95 -'
    if binding != 'mpif_h' and run_command('sh', '-c', use_module, 'sh', mpifort, binding, check: false).returncode() != 0
      continue
    endif
    custom_target(
      'fortran_' + binding + '.' + mpi['name'],
      input: [fortran_sources, support],
      depend_files: 'fortran/macros.inc',
      output: 'fortran_' + binding + '.' + mpi['name'],
      command: [
        find_program('fortran/compile'), mpifort, mpi['family'], binding, '@OUTPUT@',
        meson.current_build_dir() / mpi['name'], has_mpi_4 ? ['-DHAS_MPI_4'] : [], '@INPUT@',
      ],
      build_by_default: true,
    )
  endforeach
endforeach

shared_module('yield', 'support/yield.c', dependencies: cc.find_library('dl', required: false))
shared_module('failing-broadcast', 'faults/failing_broadcast.c', dependencies: cc.find_library('dl', required: false))
shared_module('fabric-stand-in', 'faults/fabric.c', dependencies: [cc.find_library('dl', required: false), program_deps])
shared_module('failing-files', 'faults/failing_files.c', dependencies: cc.find_library('dl', required: false))
if cc.has_function('PMIx_Init', dependencies: pmix_dep)
  executable('bench-fence', 'bench/fence.c', dependencies: pmix_dep)
endif
if meson.is_cross_build()
  executable('heat', '../../examples/heat.c', dependencies: [mpis[0]['dep'], program_deps])
endif
