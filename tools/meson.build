subdir('ckptctl')
if event_dep.found()
  subdir('exporter')
endif
