# Only the header: hash.c compiles it in.
xxhash_dep = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)
vector_code = []
if import('fs').is_dir(processor)
  subdir(processor)
endif

store_lib = static_library(
  'store',
  'attachments.c',
  'catalog.c',
  'census.c',
  'commit.c',
  'copies.c',
  'excerpts.c',
  'hash.c',
  'heartbeat.c',
  'holders.c',
  'lock.c',
  'manifest.c',
  'part_reader.c',
  'part_writer.c',
  'reuse.c',
  'spool.c',
  dependencies: [proto_dep, xxhash_dep, dependency('libzstd')],
  c_args: vector_code.length() > 0 ? ['-DHAS_FASTER_HASH'] : [],
  link_with: vector_code,
  pic: true,
)
store_dep = declare_dependency(link_with: store_lib, dependencies: [proto_dep, platform_dep])
