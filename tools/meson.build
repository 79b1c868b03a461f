subdir('ckptctl')
subdir('exporter')
