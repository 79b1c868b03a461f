# The layers that `exec` can choose from. Each MPI is known by its library's soname, in the folder
# where it really is: that path holds without the development package, and across updates.
find_soname = '''
  file=$(readlink -f "$1")
  soname=$("$2" -p "$file" | awk '$1 == "SONAME" { print $2 }')
  echo "${file%/*}/${soname:-${file##*/}}"
'''
objdump = find_program('objdump')
layer_entries = []
foreach mpi : mpis
  found = run_command('sh', '-c', find_soname, 'sh', mpi['library'], objdump, check: true)
  # Debian's plain mpirun is whichever MPI the administrator chose.
  launcher = fs.parent(mpi['mpicc']) / 'mpirun'
  if fs.exists(launcher + '.' + mpi['family'])
    launcher += '.' + mpi['family']
  endif
  layer_entries += '{"@0@", "@1@", "@2@", "@3@"},'.format(
    mpi['name'], mpi['family'], found.stdout().strip(), launcher,
  )
  executable(
    'probe-' + mpi['name'],
    'probe.c',
    include_directories: top_include,
    dependencies: mpi['dep'],
    install: true,
    install_dir: private_dir,
  )
endforeach
configure_file(output: 'built_layers.h', configuration: {'BUILT_LAYERS': ' '.join(layer_entries)})

ckptctl_sources = files(
  'arguments.c',
  'attempt.c',
  'child.c',
  'chrome_trace.c',
  'commands/abort.c',
  'commands/doctor.c',
  'commands/events.c',
  'commands/exec.c',
  'commands/list.c',
  'commands/resume.c',
  'commands/status.c',
  'commands/supervise.c',
  'commands/trace.c',
  'commands/trigger.c',
  'commands/verify.c',
  'commands/wait.c',
  'commands/warn.c',
  'daemon.c',
  'delivery.c',
  'event_report.c',
  'forwarding.c',
  'help.c',
  'job_report.c',
  'layer.c',
  'main.c',
  'output.c',
  'parallel.c',
  'profile_report.c',
  'profiling.c',
  'program.c',
  'rank_report.c',
  'remote.c',
  'round_report.c',
  'slurm.c',
  'snapshots.c',
  'survey.c',
  'table.c',
  'traffic_report.c',
  'trial.c',
  'unattended.c',
)

ckptctl = executable(
  'ckptctl',
  ckptctl_sources,
  dependencies: [store_dep, dependency('jansson'), dependency('threads')],
  install: true,
)

install_data(
  'completion.bash',
  rename: 'ckptctl',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)
