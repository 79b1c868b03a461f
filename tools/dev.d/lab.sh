# shellcheck shell=bash
# `tools/dev lab`: the tests on systems that CI has no time for. See docs/testing.md.

readonly lab_parts=(machines arm mpis oldest bullseye trixie forky)
readonly restart_tests=(tests/restart/test_{process,mpi_state,ways}.py)
readonly mpi_tests=(tests/mpi/test_{cases,fortran}.py tests/restart/test_{process,mpi_state}.py)

release_packages=(
  binutils g++ gcc gfortran hostname iproute2 libc6-dev meson openmpi-bin openssh-client
  pkg-config procps protobuf-c-compiler strace python3-{nacl,protobuf,pytest,pytest-xdist}
  lib{cmocka,event,inih,isal,jansson,openmpi,pmix,protobuf-c,sodium,systemd,uv1,xxhash,zstd}-dev
)

lab_machines() {
  count_required "build" build_with_tests
  run_pytest "emulated machines" --lab --numprocesses 0 --ignore tests/lab/test_arm.py \
    --ignore tests/lab/test_releases.py -k "not mpich_libfabric" "$@"
}

lab_arm() {
  install_packages gcc-aarch64-linux-gnu qemu-system-arm
  unpack_arm_root arm64-lab "${arm_build_packages[@]}" "${arm_lab_packages[@]}"
  unpack_arm_kernel arm64-kernel-4k bookworm arm64
  unpack_arm_kernel arm64-kernel-16k trixie arm64-16k
  count_required "build" build_with_tests
  count_required "build for arm64" build_for_arm arm64-lab -Dtests=true -Doptimization=2 -Ddebug=true
  HARNESS_TIMEOUT_S=300 run_pytest "arm64" --lab --numprocesses 0 tests/lab/test_arm.py "$@"
}

lab_mpis() {
  local name
  count_required "build for other MPIs" build_with_other_mpis
  for name in mpich43 mpich5 abi mvapich; do
    run_pytest "$name" "${mpi_tests[@]}" --build-dir=build-mpis --as-mpich="$name" "$@"
  done
  # It comes without headers or modules here, so MPICH's programs and layer run on it. The bare
  # library crashes in all the cases of epochs, which leaves nothing to compare with.
  run_pytest "Intel MPI" "${mpi_tests[@]}" --build-dir=build-mpis --as-mpich=mpich43 \
    --runtime="$(conda_prefix impi impi_rt)" -k "not mpi_f08 and not epochs" "$@"
  run_pytest "MPICH over libfabric" --lab --numprocesses 0 tests/lab/test_rdma.py \
    --build-dir=build-mpis --as-mpich=mpich43 "$@"
  conda_prefix mpich42 mpich=4.2 >/dev/null
  run_pytest "releases of MPICH" --lab tests/lab/test_releases.py --build-dir=build-mpis "$@"
}

lab_oldest() {
  count_required "build for glibc 2.28" build_for_oldest_glibc -Dtests=true -Doptimization=2
  run_pytest "glibc 2.28" "${restart_tests[@]}" --build-dir=build-oldest --as-mpich=mpich "$@"
}

# The checkout is where it is here, and has the release's own build/.
lab_release() {
  local suite=$1 root=$cache/$1
  shift
  install_packages debootstrap
  local packages=("${release_packages[@]}") tests=("${restart_tests[@]}")
  if [[ $suite != bullseye ]]; then # its MPICH is older than the tests' programs need
    packages+=(mpich libmpich-dev)
    tests+=(tests/mpi/test_fortran.py)
  fi
  bootstrap_release "$suite" "${packages[@]}"
  if [[ $suite == bullseye ]]; then # its own is too old, and this one is plain Python
    cp --archive /usr/lib/python3/dist-packages/mesonbuild "$root/usr/lib/python3/dist-packages/"
    set -- -k "not epochs" "$@" # the bare Open MPI 4.1.0 hangs in them
  fi
  if [[ $suite == trixie ]]; then
    set -- -k "not spawned_processes" "$@" # its mpirun crashes in that program, even a bare one
  fi
  mkdir -p build "$root$PWD" "$root/build"
  count_one "Debian $suite" unshare --mount --pid --fork --kill-child tools/dev.d/enter-root "$root" \
    "${tests[@]}" "$@"
}

# run_lab [PART] [PYTEST_ARGUMENT...]
run_lab() {
  local parts=("${lab_parts[@]}") part
  if [[ " ${lab_parts[*]} " == *" ${1:-none} "* ]]; then
    parts=("$1")
    shift
  fi
  for part in "${parts[@]}"; do
    if declare -F "lab_$part" >/dev/null; then
      "lab_$part" "$@"
    else
      lab_release "$part" "$@"
    fi
  done
}
