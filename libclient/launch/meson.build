launch_lib = static_library(
  'launch',
  'aliases.c',
  'attempt_record.c',
  'candidates.c',
  'exits.c',
  'launch.c',
  'occupancy.c',
  'recovery.c',
  'relocation.c',
  'scratch_history.c',
  dependencies: [journal_dep, tier_dep],
  pic: true,
)
launch_dep = declare_dependency(link_with: launch_lib, dependencies: [journal_dep, tier_dep])
