# shellcheck shell=bash
# The Debian and Ubuntu packages that the project needs, and their installation. "A|B" takes B only
# where there is no A.

build_packages=(
  binutils
  gcc
  libc6-dev
  libevent-dev
  libinih-dev
  libisal-dev
  libjansson-dev
  libopenmpi-dev
  libpmix-dev
  libprotobuf-c-dev
  libsodium-dev
  libsystemd-dev
  libuv1-dev
  libxxhash-dev
  libzstd-dev
  meson
  ninja-build
  openmpi-bin
  "openssh-client|rsh-client" # Open MPI will not start without one, even on a single node
  pkg-config
  protobuf-c-compiler
  python3
)

test_packages=(
  bindfs
  environment-modules
  g++
  gfortran
  groff-base
  hostname
  hpcc
  iproute2
  lammps
  libcmocka-dev
  libjemalloc2
  libmpich-dev
  libtcmalloc-minimal4
  libtrilinos-kokkos-dev
  mount
  mpich
  munge
  nftables
  prometheus
  python3-mpi4py
  python3-nacl
  python3-numpy
  python3-protobuf
  python3-pytest
  python3-pytest-xdist
  slurm-client
  slurmctld
  slurmd
  spin
  strace
  systemd # for systemd-analyze
  util-linux
)

packaging_packages=(
  build-essential
  debhelper
  git
  libmpich-dev
  xz-utils
)

soak_packages=(
  debootstrap
  git # to build earlier versions
  numactl
  r-cran-rmpi
  systemd-container
  valgrind
)

lab_packages=(
  busybox-static
  cpio
  e2fsprogs
  ibverbs-providers
  kmod
  qemu-system-x86
)

# For `tools/dev test --apps`.
application_packages=(
  cp2k
  cp2k-data
  elk-lapw
  gromacs
  libcoarrays-mpich-dev
  libcoarrays-openmpi-dev
  libhdf5-openmpi-dev
  meep-openmpi
  nwchem-openmpi
  openfoam
  phyml
  quantum-espresso
  r-cran-rmpi
)

# Releases of clang-format disagree on details, so the project keeps to one where it can be had.
lint_packages=(
  "clang-format-14|clang-format"
  "clang-tidy-14|clang-tidy"
  flake8
  git
  mypy
  shellcheck
)

fuzz_packages=(
  clang
  libclang-rt-dev
)

is_installed() {
  local name
  for name in ${1//|/ }; do
    if dpkg-query --show --showformat='${db:Status-Status}\n' "$name" 2>/dev/null |
      grep -x installed >/dev/null; then
      return 0
    fi
  done
  return 1
}

first_available() {
  local name
  for name in ${1//|/ }; do
    if apt-get install --simulate "$name" >/dev/null 2>&1; then
      break
    fi
  done
  echo "$name"
}

apt_get() {
  local as_root=()
  if ((EUID != 0)); then
    as_root=(sudo)
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get --quiet --yes -o DPkg::Lock::Timeout=300 "$@" >&2
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "tools/dev: not Debian or Ubuntu, so install the equivalents of these yourself: $*" >&2
    return
  fi
  local entry missing=() names=()
  for entry in "$@"; do
    is_installed "$entry" || missing+=("$entry")
  done
  if ((${#missing[@]} == 0)); then
    return
  fi
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "tools/dev: there is no sudo, so have root install: ${missing[*]%%|*}" >&2
    exit 1
  fi
  echo "tools/dev: installing ${missing[*]%%|*}" >&2
  # One broken source among the machine's need not matter, and the installation will tell.
  apt_get update || true
  for entry in "${missing[@]}"; do
    [[ $entry == *"|"* ]] && entry=$(first_available "$entry")
    names+=("$entry")
  done
  apt_get install --no-install-recommends "${names[@]}"
}

# Prints the path of Open MPI 5's mpicc, or nothing. Debian 12 has no Open MPI 5, so it comes from
# conda-forge where micromamba is at hand. OPENMPI5_PREFIX names another one, or none if empty.
find_openmpi5() {
  local prefix=${OPENMPI5_PREFIX-${XDG_CACHE_HOME:-$HOME/.cache}/ckptd/openmpi5}
  if [[ ! -v OPENMPI5_PREFIX && ! -e $prefix/complete ]]; then
    command -v micromamba >/dev/null || return 0
    echo "tools/dev: installing Open MPI 5 into $prefix" >&2
    rm -rf "$prefix"
    if ! timeout 600 micromamba create --quiet --yes --prefix "$prefix" --override-channels \
      --channel conda-forge openmpi=5 >&2; then
      echo "tools/dev: that failed, so Open MPI 5 is not tested" >&2
      return 0
    fi
    touch "$prefix/complete"
  fi
  if [[ $prefix ]]; then
    echo "$prefix/bin/mpicc"
  fi
}

# Installing these would change the machine's own name services, so the tests get them unpacked.
unpack_name_services() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/ckptd/name-services package
  if [[ -e $folder/complete ]] || ! command -v dpkg-query >/dev/null; then
    return
  fi
  mkdir -p "$folder/archives/partial"
  apt_get install --download-only --reinstall --no-install-recommends \
    -o Dir::Cache::Archives="$folder/archives" libnss-sss nscd sssd-common sssd-proxy
  for package in "$folder"/archives/*.deb; do
    dpkg --extract "$package" "$folder"
  done
  if [[ -d $folder/lib ]]; then
    cp --archive "$folder/lib/." "$folder/usr/lib/"
  fi
  touch "$folder/complete"
}
