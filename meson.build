project(
  'ckptd',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-fvisibility=hidden',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wformat=2',
  '-Wno-format-truncation',
  language: 'c',
)

prefix = get_option('prefix')
# Programs and libraries that only ckptd's own parts start or load.
private_dir = get_option('libdir') / 'ckptd'

config = configuration_data()
config.set_quoted('CKPTD_VERSION', meson.project_version())
config.set_quoted('CKPTD_BIN_DIR', prefix / get_option('bindir'))
config.set_quoted('CKPTD_LIB_DIR', prefix / get_option('libdir'))
config.set_quoted('CKPTD_PRIVATE_DIR', prefix / private_dir)
configure_file(output: 'config.h', configuration: config)

# Every include names its folder from the top: "common/clock.h".
top_include = include_directories('.')

subdir('common')
subdir('proto')
subdir('daemon')
subdir('libclient')
subdir('tools')
subdir('systemd')
subdir('examples')
subdir('man')
if get_option('tests')
  subdir('tests')
endif
