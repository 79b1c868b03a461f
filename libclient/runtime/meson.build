# The headers only: ranks use whichever PMIx library their MPI has loaded.
pmix_headers_dep = dependency('pmix', include_type: 'system').partial_dependency(
  compile_args: true,
  includes: true,
)

runtime_lib = static_library(
  'runtime',
  'agent.c',
  'aliases.c',
  'align.c',
  'awaited.c',
  'doorbell.c',
  'errand.c',
  'events.c',
  'fence.c',
  'follower.c',
  'follower_state.c',
  'gate.c',
  'half.c',
  'join.c',
  'ledger.c',
  'locate.c',
  'obstacle.c',
  'quiescing.c',
  'readings.c',
  'safepoint.c',
  'saving.c',
  'schedule.c',
  'session.c',
  'spawn.c',
  'stop_signal.c',
  'thread.c',
  profile_sources,
  dependencies: [proto_dep, pmix_headers_dep],
  pic: true,
)
runtime_dep = declare_dependency(
  link_with: runtime_lib,
  dependencies: [proto_dep, dependency('threads'), cc.find_library('m')],
)
