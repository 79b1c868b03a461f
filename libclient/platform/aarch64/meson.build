oldest_glibc = 'GLIBC_2.17'
machine_sources = files('processor.c', 'register_state.c', 'waits.c')
# The kernel would put it within 1 GiB of where the program and its heap are.
restorer_placement = {'pie': false, 'link_args': ['-no-pie', '-Wl,-Ttext-segment=0x7d0000000000']}
