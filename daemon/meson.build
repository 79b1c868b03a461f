sodium_dep = dependency('libsodium')

# What links without libuv, so that the simulator, the fuzzers and the unit tests run the same code.
daemon_logic_sources = files(
  'config/config.c',
  'config/keys.c',
  'config/plain_text.c',
  'core/client.c',
  'core/coordinator/alignment.c',
  'core/coordinator/callers.c',
  'core/coordinator/coordinator.c',
  'core/coordinator/explain.c',
  'core/coordinator/inspections.c',
  'core/coordinator/notices.c',
  'core/coordinator/orders.c',
  'core/coordinator/quotas.c',
  'core/coordinator/roster.c',
  'core/coordinator/round.c',
  'core/coordinator/survey.c',
  'core/coordinator/triggers.c',
  'core/core.c',
  'core/events.c',
  'core/job.c',
  'core/messages.c',
  'core/node/census.c',
  'core/node/fold.c',
  'core/node/node.c',
  'core/node/relay.c',
  'core/node/requests.c',
  'core/rank_list.c',
  'core/registry.c',
  'core/spreads.c',
  'link/addresses.c',
  'link/seal.c',
)
daemon_logic_deps = [proto_dep, sodium_dep, dependency('inih')]
daemon_logic_dep = declare_dependency(
  link_with: static_library('daemon-logic', daemon_logic_sources, dependencies: daemon_logic_deps),
  dependencies: daemon_logic_deps,
)

executable(
  'ckptd',
  'io/acceptor.c',
  'io/clients.c',
  'io/host.c',
  'io/local_socket.c',
  'io/log.c',
  'io/stream.c',
  'link/arrival.c',
  'link/dial.c',
  'link/ports.c',
  'link/tunnel.c',
  'main.c',
  'server.c',
  dependencies: [daemon_logic_dep, dependency('libuv'), dependency('libsystemd')],
  implicit_include_directories: false,
  install: true,
)
