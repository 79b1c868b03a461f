# shellcheck shell=bash
# The libFuzzer targets in tests/fuzz, under ASan and UBSan. What they learn stays in build-fuzz/.

build_fuzzers() {
  if [[ ! -e build-fuzz/build.ninja ]]; then
    CC=clang quietly meson setup build-fuzz -Dtests=true -Dmpi= -Db_lundef=false -Doptimization=1 \
      -Db_sanitize=address,undefined -Dc_args="-fsanitize=fuzzer-no-link -fno-sanitize-recover=all" ||
      return
  fi
  quietly ninja -C build-fuzz fuzzers
}

# fuzz_target NAME SECONDS
fuzz_target() {
  local name=$1 seconds=$2 seed
  local corpus=build-fuzz/corpus/$name log=build-fuzz/$name.log
  mkdir -p "$corpus"
  if [[ $name == configuration ]]; then
    sed -E 's/^#(\w)/\1/; /^#/d' systemd/ckptd.conf >"$corpus/sample"
  elif [[ $name == image ]]; then
    for seed in tests/fuzz/*.seed; do
      protoc-c --encode=store.Index proto/snapshot.proto <"$seed" >"$corpus/${seed##*/}" || return
    done
  fi
  if "build-fuzz/tests/fuzz/$name" -max_total_time="$seconds" -timeout=20 -max_len=2048 -len_control=20 \
    -artifact_prefix="build-fuzz/$name-" "$corpus" >"$log" 2>&1; then
    echo "$name: $(tail -n 1 "$log")"
  else
    tail -n 60 "$log" >&2
    return 1
  fi
}

# run_fuzzers SECONDS_EACH
run_fuzzers() {
  local source name
  count_required "build of the fuzzers" build_fuzzers
  for source in tests/fuzz/*.c; do
    name=$(basename "$source" .c)
    count_one "fuzzing $name" fuzz_target "$name" "$1"
  done
}
