# shellcheck shell=bash
# Other systems to build for and test on. Each is fetched once, into the user's cache.

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/ckptd

# apt-get with this machine's settings, for another release or architecture.
# apt_elsewhere FOLDER SUITE ARCHITECTURE STATUS_FILE ARGUMENT...
apt_elsewhere() {
  local folder=$1 suite=$2 architecture=$3 status=$4
  shift 4
  mkdir -p "$folder"/{lists,archives}/partial
  echo "deb $(debian_mirror) $suite main" >"$folder/sources.list"
  apt-get --quiet --yes -o Dir::State="$folder" -o Dir::Cache="$folder" \
    -o Dir::State::status="$status" -o Dir::Etc::SourceList="$folder/sources.list" \
    -o Dir::Etc::SourceParts=- -o APT::Architecture="$architecture" \
    -o APT::Architectures="$architecture" -o APT::Sandbox::User="$(id -un)" \
    -o Debug::NoLocking=1 "$@"
}

debian_mirror() {
  # shellcheck disable=SC2016 # it is apt's to expand
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p
}

# conda_prefix NAME PACKAGE...: prints where they are.
conda_prefix() {
  local prefix=$cache/$1
  shift
  if [[ ! -e $prefix/complete ]]; then
    echo "tools/dev: installing $* into $prefix" >&2
    rm -rf "$prefix"
    timeout 900 micromamba create --quiet --yes --prefix "$prefix" --override-channels \
      --channel conda-forge "$@" >&2 || return
    touch "$prefix/complete"
  fi
  echo "$prefix"
}

# unpack_arm_root NAME PACKAGE...: Debian 12's, with what they depend on. No script of theirs runs.
unpack_arm_root() {
  local root=$cache/$1 package link
  shift
  if [[ -e $root/complete ]]; then
    return
  fi
  echo "tools/dev: unpacking an arm64 system into $root" >&2
  local apt=(apt_elsewhere "$root.apt" bookworm arm64 /dev/null)
  rm -rf "$root"
  mkdir -p "$root"/usr/{bin,sbin,lib}
  ln -s usr/bin usr/sbin usr/lib "$root"
  quietly "${apt[@]}" update
  quietly "${apt[@]}" install --download-only --no-install-recommends "$@"
  # What this one depends on is a compiler.
  (cd "$root.apt/archives" && quietly "${apt[@]}" download libopenmpi-dev)
  for package in "$root.apt"/archives/*.deb; do
    dpkg --fsys-tarfile "$package" |
      tar --extract --directory "$root" --keep-directory-symlink --exclude ./usr/share/doc
  done
  find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
  done
  rm -rf "$root.apt"
  touch "$root/complete"
}

# bootstrap_release SUITE PACKAGE...: a root of another release of Debian. It needs root.
bootstrap_release() {
  local suite=$1 root=$cache/$1
  shift
  if [[ -e $root/complete ]]; then
    return
  fi
  echo "tools/dev: installing Debian $suite into $root" >&2
  rm -rf "$root"
  # Every release has the same script, and an older debootstrap does not know the newer names.
  quietly debootstrap --variant=minbase "$suite" "$root" "$(debian_mirror)" sid
  printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$root/usr/sbin/policy-rc.d"
  printf 'force-unsafe-io\npath-exclude=/usr/share/doc/*\n' >"$root/etc/dpkg/dpkg.cfg.d/quick"
  local apt=(apt_elsewhere "$root/packages" "$suite" amd64 "$root/var/lib/dpkg/status")
  quietly "${apt[@]}" update
  quietly "${apt[@]}" install --download-only --no-install-recommends "$@"
  cp "$root/packages/sources.list" "$root/etc/apt/"
  quietly unshare --mount --pid --fork --mount-proc="$root/proc" chroot "$root" \
    env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-download \
    --no-install-recommends -o Dir::State::lists=/packages/lists -o Dir::Cache=/packages "$@"
  rm -rf "$root/packages"
  touch "$root/complete"
}

# unpack_arm_kernel NAME SUITE FLAVOUR
unpack_arm_kernel() {
  local folder=$cache/$1 package
  if [[ -e $folder/complete ]]; then
    return
  fi
  rm -rf "$folder"
  local apt=(apt_elsewhere "$folder/apt" "$2" arm64 /dev/null)
  quietly "${apt[@]}" update
  package=$("${apt[@]}" install --simulate "linux-image-$3" | awk '/^Inst linux-image-[0-9]/ { print $2 }')
  (cd "$folder" && quietly "${apt[@]}" download "$package")
  mkdir -p "$folder/usr/lib"
  ln -s usr/lib "$folder"
  dpkg --fsys-tarfile "$folder"/*.deb | tar --extract --directory "$folder" \
    --keep-directory-symlink --exclude '*/drivers/gpu/*' --exclude '*/drivers/media/*' \
    --exclude '*/drivers/net/*/*' --exclude '*/sound/*' --exclude '*.dtb'
  depmod --basedir "$folder" "${package#linux-image-}"
  rm -rf "$folder"/*.deb "$folder/apt"
  touch "$folder/complete"
}
