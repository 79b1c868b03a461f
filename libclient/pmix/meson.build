pmix_layer = shared_library(
  'ckptclient-pmix',
  'layer.c',
  'peers.c',
  dependencies: [backend_dep, no_image_dep, pmix_dep],
  install: true,
)
pkgconfig.generate(
  name: 'ckptclient-pmix',
  description: 'The checkpointing layer for a program without MPI',
  libraries: layer_link_flags.format('pmix'),
  requires: 'ckptclient',
)
