isal_dep = dependency('libisal', required: get_option('local_tier'))
summary('Local tier', isal_dep.found() ? 'yes' : 'no: it needs ISA-L and -Dlocal_tier')
if isal_dep.found()
  stripes_source = files('stripes.c')
  executable(
    'ckpt-mover',
    stripes_source,
    'blob.c',
    'exchange.c',
    'flush.c',
    'link.c',
    'main.c',
    'posts.c',
    'protect.c',
    'rebuild.c',
    dependencies: [tier_dep, isal_dep, sodium_dep, dependency('threads')],
    install: true,
    install_dir: private_dir,
  )
endif
