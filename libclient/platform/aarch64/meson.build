oldest_glibc = 'GLIBC_2.17'
machine_sources = files('processor.c', 'register_state.c', 'waits.c')
