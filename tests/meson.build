subdir('unit')
subdir('sim')
subdir('fuzz')
subdir('scale')
subdir('programs')
subdir('harness')
if not meson.is_cross_build()
  subdir('telemetry/programs')
endif
