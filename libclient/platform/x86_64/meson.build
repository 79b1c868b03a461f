oldest_glibc = 'GLIBC_2.2.5'
machine_sources = files('processor.c', 'register_state.c')
restorer_placement = {'pie': true}
