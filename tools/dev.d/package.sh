# shellcheck shell=bash
# The source tarball and the Debian package, both of the last commit, in build/package.

build_package() {
  build_product
  rm -rf build/package build/meson-dist
  mkdir build/package
  quietly meson dist -C build --no-tests --allow-dirty --formats xztar
  cp build/meson-dist/ckptd-*.tar.xz build/package
  tar --extract --file build/package/ckptd-*.tar.xz --directory build/package
  echo "Building the package ..."
  (cd build/package/ckptd-*/ && quietly dpkg-buildpackage --build=binary --no-sign)
  ls build/package/*.tar.xz build/package/*.deb
}
