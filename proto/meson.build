protobuf_dep = dependency('libprotobuf-c')
protoc = find_program('protoc-c', 'protoc')

proto_sources = []
proto_headers = []
proto_names = ['round', 'profile', 'control', 'notice', 'telemetry', 'wire', 'link', 'snapshot', 'mover']
foreach name : proto_names
  generated = custom_target(
    name + '.pb-c',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--proto_path=' + meson.project_source_root(), '--c_out=' + meson.project_build_root(), meson.current_source_dir() / name + '.proto'],
  )
  proto_sources += generated[0]
  proto_headers += generated[1]
endforeach

proto_lib = static_library(
  'proto',
  'channel.c',
  'endpoint.c',
  'frame.c',
  proto_sources,
  proto_headers,
  dependencies: [common_dep, protobuf_dep],
  pic: true,
)
proto_dep = declare_dependency(
  link_with: proto_lib,
  sources: proto_headers,
  dependencies: [common_dep, protobuf_dep],
)
