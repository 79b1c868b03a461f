# shellcheck shell=bash
# The test suites: meson's (units and the simulator) and pytest's (real processes).

# What runs a second time, with ckptd and ckptctl under ASan and UBSan.
sanitized_folders=(tests/ckptctl)
if [[ -d tests/daemon ]]; then
  sanitized_folders+=(tests/daemon)
fi

# run_meson_tests TITLE DIRECTORY MESON_OPTION...
run_meson_tests() {
  local title=$1 directory=$2
  shift 2
  count_suite "$title" "$directory/meson-logs/testlog.junit.xml" \
    meson test -C "$directory" --no-rebuild --print-errorlogs "$@"
}

# Tests spend much of their time waiting for launchers, so two run on each core.
# run_pytest TITLE PYTEST_ARGUMENT...
run_pytest() {
  local title=$1 report=build/pytest.junit.xml
  shift
  count_suite "$title" "$report" "$python" -m pytest --quiet --junitxml "$report" \
    --numprocesses "$((2 * $(nproc)))" --maxprocesses 8 --durations 10 "$@"
}

# A report from a daemon in the background would go unseen, so reports go to files.
no_sanitizer_reports() {
  ! grep -r "" "$1"
}

run_sanitized_suites() {
  local reports=$PWD/build-sanitized/reports
  count_required "build with sanitizers" build_sanitized
  rm -rf "$reports"
  mkdir -m 1777 "$reports"
  # A status of their own, so that a test which expects a failure does not take theirs for it.
  local -x ASAN_OPTIONS="exitcode=99:log_path='$reports/asan'"
  local -x UBSAN_OPTIONS="exitcode=99:log_path='$reports/ubsan':halt_on_error=1:print_stacktrace=1"
  run_meson_tests "unit tests with sanitizers" build-sanitized --no-suite soak --timeout-multiplier 4
  run_pytest "system tests with sanitizers" --sanitized-dir build-sanitized "${sanitized_folders[@]}"
  count_one "no sanitizer reports" no_sanitizer_reports "$reports"
}

run_test_suites() {
  if (($# > 0)); then
    run_pytest "system tests" "$@"
    return
  fi
  run_meson_tests "unit tests" build --no-suite soak
  run_pytest "system tests"
  run_sanitized_suites
}

run_soak_suites() {
  if (($# == 0)); then
    run_meson_tests "unit tests, the long ones too" build
  fi
  run_pytest "system tests at full size" --soak "$@"
}
