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

if cc.has_header_symbol('features.h', '__GLIBC__') and not cc.has_function('closefrom')
  add_project_arguments('-include', meson.current_source_dir() / 'common/old_glibc.h', language: 'c')
  add_project_link_arguments('-ldl', '-lpthread', '-lrt', language: 'c')
endif

# Process images need a folder for the processor. Its meson.build names its first glibc.
processor = host_machine.cpu_family()
processor_dir = 'libclient/platform' / processor
has_images = get_option('images').require(
  import('fs').is_dir(processor_dir) and cc.has_header_symbol('features.h', '__GLIBC__'),
  error_message: 'process images need glibc, and a folder for the processor in libclient/platform',
).allowed()
summary('Process images', has_images ? 'yes' : 'no: they need glibc, a known processor and -Dimages')

config = configuration_data()
if import('fs').is_dir(processor_dir)
  subdir(processor_dir)
  config.set_quoted('CKPTD_MACHINE_PRIMITIVES', processor_dir / 'primitives.h')
  config.set_quoted('CKPTD_OLDEST_GLIBC', oldest_glibc)
else
  config.set_quoted('CKPTD_OLDEST_GLIBC', 'GLIBC_2.17')
endif
config.set_quoted('CKPTD_VERSION', meson.project_version())
config.set_quoted('CKPTD_BIN_DIR', prefix / get_option('bindir'))
config.set_quoted('CKPTD_LIB_DIR', prefix / get_option('libdir'))
config.set_quoted('CKPTD_PRIVATE_DIR', prefix / private_dir)
systemd_dep = dependency('libsystemd', required: get_option('systemd'))
event_dep = dependency('libevent', required: get_option('exporter'))
config.set10('CKPTD_HAS_SYSTEMD', systemd_dep.found())
summary({'systemd service': systemd_dep.found(), 'Exporter': event_dep.found()}, bool_yn: true)
configure_file(output: 'config.h', configuration: config)

# Every include names its folder from the top: "common/clock.h".
top_include = include_directories('.')

pmix_dep = dependency('pmix', include_type: 'system')
if not cc.has_header('pmix.h', dependencies: pmix_dep)
  # Debian 11's description of it leaves out where it is.
  pmix_home = pmix_dep.get_variable('libdir') / 'pmix2'
  pmix_dep = declare_dependency(
    dependencies: pmix_dep,
    compile_args: ['-isystem', pmix_home / 'include'],
    link_args: '-L' + pmix_home / 'lib',
  )
endif

subdir('common')
subdir('proto')
subdir('daemon')
subdir('libclient')
subdir('tools')
if systemd_dep.found()
  subdir('systemd')
endif
subdir('examples')
subdir('man')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
