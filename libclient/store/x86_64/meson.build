vector_code += static_library(
  'wide-hash-avx2',
  'hash_avx2.c',
  c_args: '-mavx2',
  dependencies: [common_dep, xxhash_dep],
  pic: true,
)
