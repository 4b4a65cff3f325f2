# Finds or installs what the demo, the tests, the benchmark and the screenshot need. Source it from the top of the checkout.

is_root() { [[ $(id -u) == 0 ]]; }

need_rust() {
  command -v cargo >/dev/null || { echo "Install Rust first: https://rustup.rs" >&2; exit 1; }
  command -v "${CC:-cc}" >/dev/null || { echo "Install a C compiler first, such as gcc or clang." >&2; exit 1; }
  [[ -d $(rustc --print target-libdir --target wasm32-unknown-unknown) ]] && return
  command -v rustup >/dev/null || { echo "Install Rust's wasm32-unknown-unknown target first." >&2; exit 1; }
  rustup target add wasm32-unknown-unknown
}

need_npm_packages() {
  command -v npm >/dev/null || { echo "Install Node.js 20 or later first." >&2; exit 1; }
  [[ end2end/node_modules/.package-lock.json -nt end2end/package-lock.json ]] || (cd end2end && npm ci)
}

find_program() { PATH=$PATH:/usr/sbin command -v "$@" | head -n 1 || true; }

apt_install() {
  is_root && command -v apt-get >/dev/null || return 0
  # Left alone, Debian would start a package's service on every interface.
  apt-get update -qq && RUNLEVEL=1 DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@" >/dev/null || true
}

need_browser() {
  local names=(chromium chromium-browser google-chrome)
  [[ -n ${CHROMIUM:-}$(find_program "${names[@]}") ]] || apt_install chromium
  export CHROMIUM=${CHROMIUM:-$(find_program "${names[@]}")}
  [[ -n $CHROMIUM ]] || (cd end2end && npx playwright install chromium)
}

need_faketime() {
  local own=$HOME/.cache/csiwatch-lab/libfaketime
  find_faketime() { find /usr/lib /usr/lib64 "$own" -name libfaketimeMT.so.1 2>/dev/null | head -n 1 || true; }
  [[ -n $(find_faketime) ]] || apt_install libfaketime
  [[ -n $(find_faketime) ]] || micromamba create -qy -c conda-forge -p "$own" libfaketime || true
  FAKETIME_LIBRARY=$(find_faketime)
  export FAKETIME_LIBRARY=${FAKETIME_LIBRARY:?Install libfaketime first: a test sets the clock with it.}
}

# The test plugin's real mounts. Only root can make them.
need_mount_tools() {
  is_root || return 0
  has_all() { for program in bindfs mkfs.{btrfs,ext4,xfs}; do [[ -n $(find_program "$program") ]] || return; done; }
  has_all || apt_install bindfs btrfs-progs e2fsprogs xfsprogs
  has_all || { echo "Install bindfs, btrfs-progs, e2fsprogs and xfsprogs first: the tests mount with them." >&2; exit 1; }
}

# usage: need_program VARIABLE PROGRAM DEBIAN_PACKAGE CONDA_PACKAGE. Exports the program's path as VARIABLE.
need_program() {
  local own=$HOME/.cache/csiwatch-lab/$4
  # Under systemd, Debian's package would start a service whatever the runlevel.
  [[ -n $(find_program "$2" "$own/bin/$2") || -d /run/systemd/system ]] || apt_install "$3"
  [[ -n $(find_program "$2" "$own/bin/$2") ]] || micromamba create -qy -c conda-forge -p "$own" "$4" || true
  export "$1=$(find_program "$2" "$own/bin/$2")"
  [[ -n ${!1} ]] || { echo "Install $2 first: a test runs it." >&2; exit 1; }
}
