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
  layer_entries += '{"@0@", "@1@", "@2@"},'.format(mpi['name'], mpi['family'], found.stdout().strip())
endforeach
configure_file(output: 'built_layers.h', configuration: {'BUILT_LAYERS': ' '.join(layer_entries)})

ckptctl_sources = files(
  'arguments.c',
  'commands/exec.c',
  'commands/resume.c',
  'commands/status.c',
  'commands/trigger.c',
  'commands/wait.c',
  'daemon.c',
  'help.c',
  'job_report.c',
  'layer.c',
  'main.c',
  'output.c',
  'parallel.c',
  'program.c',
  'rank_report.c',
  'round_report.c',
  'survey.c',
  'table.c',
  'traffic_report.c',
)

executable(
  'ckptctl',
  ckptctl_sources,
  dependencies: [proto_dep, dependency('jansson'), dependency('threads')],
  install: true,
)
