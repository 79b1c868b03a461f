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
  layer_entries += '{"@0@", "@1@", "@2@", "@3@", false},'.format(
    mpi['name'], mpi['family'], found.stdout().strip(), launcher,
  )
  executable(
    'probe-' + mpi['name'],
    'doctor/probe.c',
    include_directories: top_include,
    dependencies: mpi['dep'],
    install: true,
    install_dir: private_dir,
  )
  executable(
    'survey-' + mpi['name'],
    'doctor/survey.c',
    include_directories: top_include,
    dependencies: [mpi['dep'], client_dep],
    install: true,
    install_dir: private_dir,
    install_rpath: ':'.join(prefix / get_option('libdir'), fs.parent(mpi['library'])),
  )
endforeach
configure_file(output: 'built_layers.h', configuration: {'BUILT_LAYERS': ' '.join(layer_entries)})

ckptctl_sources = files(
  'cli/help.c',
  'cli/output.c',
  'cli/restart_options.c',
  'cli/table.c',
  'client/daemon.c',
  'client/delivery.c',
  'client/parallel.c',
  'client/remote.c',
  'client/restores.c',
  'client/discovery.c',
  'commands/abort.c',
  'commands/diff.c',
  'commands/events.c',
  'commands/exec.c',
  'commands/flush.c',
  'commands/list.c',
  'commands/output.c',
  'commands/resume.c',
  'commands/status.c',
  'commands/supervise.c',
  'commands/trace.c',
  'commands/trigger.c',
  'commands/verify.c',
  'commands/wait.c',
  'commands/warn.c',
  'doctor/doctor.c',
  'doctor/findings.c',
  'doctor/host.c',
  'doctor/nodes.c',
  'doctor/outer_launch.c',
  'doctor/trial.c',
  'jobs/attempt.c',
  'jobs/exec_words.c',
  'jobs/fallback.c',
  'jobs/last_flush.c',
  'jobs/orphans.c',
  'jobs/profiling.c',
  'jobs/rehearsal.c',
  'jobs/unattended.c',
  'keeper/heir.c',
  'keeper/keeper.c',
  'keeper/output_file.c',
  'keeper/playback.c',
  'keeper/read_files.c',
  'keeper/relay.c',
  'keeper/replay.c',
  'keeper/requests.c',
  'keeper/scribe.c',
  'keeper/signals.c',
  'keeper/sink.c',
  'keeper/standard_input.c',
  'keeper/transcript.c',
  'main.c',
  'report/chrome_trace.c',
  'report/event_report.c',
  'report/job_report.c',
  'report/profile_report.c',
  'report/rank_report.c',
  'report/round_report.c',
  'report/snapshots.c',
  'report/traffic_report.c',
  'system/allocation.c',
  'system/child.c',
  'system/flux.c',
  'system/forwarding.c',
  'system/launcher.c',
  'system/layer.c',
  'system/layer_fit.c',
  'system/layer_guess.c',
  'system/linkage.c',
  'system/lsf.c',
  'system/pbs.c',
  'system/processes.c',
  'system/program.c',
  'system/slurm.c',
)

ckptctl = executable(
  'ckptctl',
  ckptctl_sources,
  dependencies: [steps_dep, dependency('jansson'), dependency('threads')],
  install: true,
)

install_data(
  'cli/completion.bash',
  rename: 'ckptctl',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)
