# shellcheck shell=bash
# Builds for systems other than this one, in build-arm/ and build-oldest/.

arm_build_packages=(
  libc6-dev
  lib{cmocka,event,inih,isal,jansson,pmix,protobuf-c,sodium,systemd,uv1,xxhash,zstd}-dev
  libopenmpi3
)
arm_lab_packages=(bash busybox-static coreutils dash grep iproute2 lammps openmpi-bin python3)

# build_for_arm ROOT [MESON_OPTION...]: it signs return addresses, as newer releases' code does.
build_for_arm() {
  local root=$cache/$1 libraries=usr/lib/aarch64-linux-gnu
  shift
  mkdir -p build-arm
  cat >build-arm/mpicc <<END
#!/bin/sh
echo cc -I$root/$libraries/openmpi/include -L$root/$libraries/openmpi/lib -lmpi
END
  chmod +x build-arm/mpicc
  cat >build-arm/cross.ini <<END
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot=$root', '-B$root/$libraries', '-mbranch-protection=standard']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
[built-in options]
c_link_args = ['-Wl,-rpath-link,$root/$libraries']
[properties]
sys_root = '$root'
pkg_config_libdir = ['$root/$libraries/pkgconfig', '$root/usr/share/pkgconfig']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
  build_tree build-arm --cross-file build-arm/cross.ini -Dmpi=openmpi="$PWD/build-arm/mpicc" \
    -Dwerror="$werror" "$@"
}

# With RHEL 8's compiler and glibc, on which its programs then run, and without the optional libraries.
# build_for_oldest_glibc [MESON_OPTION...]
build_for_oldest_glibc() {
  local compiler libraries mpi
  compiler=$(conda_prefix gcc8 gcc_impl_linux-64=8)/bin/x86_64-conda-linux-gnu-gcc || return
  # The system's own builds of these three need a later glibc, and those of the others do not.
  libraries=$(conda_prefix glibc228 sysroot_linux-64=2.28 libsodium libuv zstd) || return
  mpi=$(conda_prefix mpich5 mpich=5) || return
  local root=$libraries/x86_64-conda-linux-gnu/sysroot
  local system=/usr/lib/x86_64-linux-gnu
  # With the dots, Meson does not take them for its own, which it removes as it installs.
  local path=$root/lib64:$root/usr/lib64:$libraries/lib/.:$mpi/lib/.:$system/.
  mkdir -p build-oldest
  # Only a program names the old libc. A library is also preloaded into this system's own shell.
  cat >build-oldest/cc <<END
#!/bin/sh
case " \$* " in
*" -c "* | *" -E "*) ;;
*" -shared "*) set -- "\$@" -Wl,--disable-new-dtags ;;
*) set -- "\$@" -Wl,--dynamic-linker=$root/lib64/ld-linux-x86-64.so.2,--disable-new-dtags \\
  -Wl,-rpath,$path ;;
esac
exec $compiler --sysroot=$root -B$root/usr/lib64 -L$root/lib64 -L$root/usr/lib64 -L$mpi/lib \\
  -Wl,-rpath-link,$path "\$@" -L$system -idirafter /usr/include
END
  chmod +x build-oldest/cc
  CC=$PWD/build-oldest/cc PKG_CONFIG_PATH=$libraries/lib/pkgconfig \
    build_tree build-oldest -Dmpi=mpich="$mpi/bin/mpicc" -Dwerror="$werror" \
    -Dsystemd=disabled -Dexporter=disabled "$@"
}

build_with_other_mpis() {
  local mpich5 mpich43 mvapich
  mpich5=$(conda_prefix mpich5 mpich=5) || return
  mpich43=$(conda_prefix mpich43 mpich=4.3) || return
  mvapich=$(conda_prefix mvapich mvapich) || return
  local mpis=mpich43=$mpich43/bin/mpicc,mpich5=$mpich5/bin/mpicc,abi=$mpich5/bin/mpicc_abi
  build_tree build-mpis -Dtests=true -Dmpi="$mpis,mvapich=$mvapich/bin/mpicc"
}

# Whether it builds is all that CI asks, so it does not optimise.
check_other_builds() {
  install_packages gcc-aarch64-linux-gnu
  count_one "arm64 system" unpack_arm_root arm64 "${arm_build_packages[@]}"
  count_one "build for arm64" build_for_arm arm64 -Doptimization=0 -Ddebug=false
  if command -v micromamba >/dev/null; then
    count_one "build for glibc 2.28 and MPICH 5" build_for_oldest_glibc -Doptimization=0 -Ddebug=false
  fi
}
