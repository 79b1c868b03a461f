# shellcheck shell=bash
# The two build trees. Each is installed into its own prefix/, and that is what the tests run.

# Another compiler's new warning should not stop a user, so only `check` makes them errors.
werror=false

# build_tree DIRECTORY [MESON_OPTION...]
build_tree() {
  local directory=$1
  shift
  local options=(--prefix "$PWD/$directory/prefix" "$@")
  local stamp=$directory/options.txt
  mkdir -p "$directory"
  if [[ ! -e $directory/build.ninja || ! -e $stamp || $(<"$stamp") != "${options[*]}" ]]; then
    local again=()
    if [[ -e $directory/build.ninja ]]; then
      again=(--reconfigure)
    fi
    quietly meson setup "${again[@]}" "$directory" "${options[@]}" || return
    echo "${options[*]}" >"$stamp"
  fi
  echo "Building in $directory/ ..."
  quietly meson install -C "$directory"
}

# Shows a command's output only if it fails.
quietly() {
  local output
  if ! output=$("$@" 2>&1); then
    echo "$output" >&2
    return 1
  fi
}

build_product() {
  build_tree build
}

build_with_tests() {
  local openmpi5
  openmpi5=$(find_openmpi5)
  build_tree build -Dtests=true -Dmpi="auto${openmpi5:+,openmpi5=$openmpi5}" -Dwerror="$werror"
}

# Without MPI layers: they are loaded into programs that have no sanitizer's runtime.
build_sanitized() {
  build_tree build-sanitized -Dtests=true -Dmpi= -Db_sanitize=address,undefined -Db_lundef=false \
    -Doptimization=1
}
