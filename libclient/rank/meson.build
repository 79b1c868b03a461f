# The headers only: ranks use whichever PMIx library their MPI has loaded.
pmix_headers_dep = pmix_dep.partial_dependency(compile_args: true, includes: true)

rank_lib = static_library(
  'rank',
  'agent/actions.c',
  'agent/agent.c',
  'agent/app_requests.c',
  'agent/events.c',
  'agent/fence.c',
  'agent/join.c',
  'agent/locate.c',
  'agent/readings.c',
  'agent/rounds.c',
  'agent/schedule.c',
  'agent/session.c',
  'agent/stop_signal.c',
  'agent/supervision.c',
  'gate/abandon.c',
  'gate/align.c',
  'gate/wait_for.c',
  'gate/doorbell.c',
  'gate/gate.c',
  'gate/message_counters.c',
  'gate/blocker.c',
  'gate/safepoint.c',
  'gate/tasks.c',
  'split/half.c',
  dependencies: [proto_dep, pmix_headers_dep],
  pic: true,
)
rank_dep = declare_dependency(
  link_with: rank_lib,
  dependencies: [steps_dep, participant_dep, cc.find_library('m')],
)

# Only for a layer that makes images.
first_mpi_sources = files('split/first_mpi.c', 'split/libraries.c')
