# One library for each MPI: the layer, with the runtime and the imager inside it.

# RHEL 8's own is too old, and its later ones have their release in their names.
python = find_program('python3', version: '>=3.9', required: false)
if not python.found()
  python = find_program('python3.12', 'python3.11', 'python3.9')
endif
generator = files('generator/generate.py')
generator_inputs = files(
  'functions.table',
  'generator/fortran.py',
  'generator/interface.py',
  'generator/payloads.py',
  'generator/recipes.py',
  'generator/table.py',
  'generator/plain_calls.py',
  'generator/unknown.py',
  'generator/wrappers.py',
)

layer_sources = files(
  'collectives/barrier.c',
  'collectives/collective.c',
  'collectives/group_collective.c',
  'collectives/plain_call.c',
  'collectives/repeatable.c',
  'core/dispatch.c',
  'core/f08_check.c',
  'core/job.c',
  'core/object.c',
  'core/recipe.c',
  'core/records.c',
  'core/span.c',
  'core/tools.c',
  'drain/carry_over.c',
  'drain/drain.c',
  'fortran/attributes.c',
  'lifecycle.c',
  'objects/attribute.c',
  'objects/attribute_callback.c',
  'objects/comm.c',
  'objects/datatype.c',
  'objects/environment.c',
  'objects/errhandler.c',
  'objects/file.c',
  'objects/group.c',
  'objects/info.c',
  'objects/members.c',
  'objects/op.c',
  'objects/session.c',
  'objects/topology.c',
  'objects/unsupported.c',
  'openshmem.c',
  'p2p/buffered.c',
  'p2p/completion.c',
  'p2p/exchange.c',
  'p2p/waitall_fast_path.c',
  'p2p/partitioned.c',
  'p2p/point_to_point.c',
  'p2p/probe.c',
  'p2p/transfer.c',
  'collectives/payload.c',
  'rebuild.c',
  'requests/control.c',
  'requests/generalized.c',
  'requests/message.c',
  'requests/freed_requests.c',
  'requests/progress.c',
  'requests/request.c',
  'requests/stash.c',
  'requests/synchronous.c',
  'deferred_free.c',
  'windows/access.c',
  'windows/active.c',
  'windows/direct.c',
  'windows/locks.c',
  'windows/memory.c',
  'windows/properties.c',
  'windows/real_window.c',
  'windows/settling.c',
  'windows/window.c',
  'wrapper.c',
)

# Open MPI still exports the functions that MPI-3 removed, and declares them only when asked.
header_args = ['-DOMPI_OMIT_MPI1_COMPAT_DECLS=0', '-DOMPI_WANT_MPI_INTERFACE_WARNING=0']

# See the file for why its options are fixed.
tool_lookup = static_library(
  'tool-lookup',
  'core/tool_lookup.c',
  include_directories: top_include,
  c_args: ['-O2', '-foptimize-sibling-calls', '-fno-sanitize=all'],
  pic: true,
)

layers = {}
foreach mpi : mpis
  dispatch_header = 'dispatch-' + mpi['name'] + '.h'
  wrappers = custom_target(
    'wrappers-' + mpi['name'],
    output: ['wrappers-' + mpi['name'] + '.c', dispatch_header],
    depend_files: generator_inputs,
    command: [
      python, '-B', generator, 'layer', mpi['library'], '@OUTPUT@',
      '--', cc.cmd_array(), header_args, mpi['include_args'],
    ],
  )
  if mpi['family'] == 'abi'
    fortran_sources = []
  elif mpi['family'] == 'mpich'
    fortran_sources = files('fortran/mpich.c')
  else
    fortran_sources = [
      files('fortran/callbacks.c', 'fortran/handles.c', 'fortran/spawn.c', 'fortran/text.c'),
      custom_target(
        'fortran-' + mpi['name'],
        output: 'fortran-' + mpi['name'] + '.c',
        depend_files: generator_inputs,
        command: [
          python, '-B', generator, 'fortran', mpi['library'], '@OUTPUT@',
          '--', cc.cmd_array(), header_args, mpi['include_args'],
        ],
      ),
    ]
  endif
  layers += {
    mpi['name']: shared_library(
      'ckptclient-' + mpi['name'],
      layer_sources,
      wrappers,
      fortran_sources,
      'cxx' / mpi['family'] + '.c',
      # Aligned, or a wrapper's speed changes by nanoseconds with whatever is linked before it.
      c_args: [header_args, '-DDISPATCH_HEADER="' + dispatch_header + '"', '-falign-functions=64'],
      link_whole: tool_lookup,
      dependencies: [backend_dep, image_dep, mpi['headers']],
      # It calls the MPI through dlsym() alone, and yet must bring it in. Nothing may be left to
      # bind lazily, because that would happen on the wrong half's thread pointer.
      link_args: [
        '-Wl,--push-state,--no-as-needed,' + mpi['library'] + ',--pop-state',
        mpi['more_link_args'],
        '-Wl,-z,now',
        '-Wl,-Bsymbolic-functions',
      ],
      build_rpath: fs.parent(mpi['library']),
      install_rpath: fs.parent(mpi['library']),
      install: true,
    ),
  }
  pkgconfig.generate(
    name: 'ckptclient-' + mpi['name'],
    description: 'The checkpointing layer for ' + mpi['name'] + ', to link ahead of the MPI',
    libraries: layer_link_flags.format(mpi['name']),
    requires: 'ckptclient',
  )
endforeach
