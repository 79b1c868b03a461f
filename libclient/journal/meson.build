# The directory's journals, and playing one back.
journal_lib = static_library(
  'journal',
  'core/entry.c',
  'core/journals.c',
  'core/leave.c',
  'core/moves.c',
  'core/scratch.c',
  'core/volume.c',
  'rollback/content.c',
  'rollback/displaced.c',
  'rollback/hard_links.c',
  'rollback/journal.c',
  'rollback/plan.c',
  'rollback/playback.c',
  'rollback/stale_names.c',
  'recording/publishing.c',
  'recording/recorder.c',
  dependencies: store_dep,
  pic: true,
)
journal_dep = declare_dependency(link_with: journal_lib, dependencies: store_dep)
