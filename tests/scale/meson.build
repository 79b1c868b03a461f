scale = executable('scale', 'coordinator.c', 'job.c', 'main.c', dependencies: daemon_logic_dep)
foreach exchange : ['link', 'pmix']
  test('scale-' + exchange, scale, args: ['--ranks=4096', '--communicators=2', '--save', '--' + exchange])
endforeach
executable('storage', 'storage.c', dependencies: launch_dep)
