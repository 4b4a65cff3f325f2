# Finds or installs what the tests, the benchmark and the screenshot need. Source it from the top of the checkout.

is_root() { [[ $(id -u) == 0 ]]; }

need_rust() {
  command -v cargo >/dev/null || { echo "Install Rust first: https://rustup.rs" >&2; exit 1; }
  [[ -d $(rustc --print target-libdir --target wasm32-unknown-unknown) ]] || rustup target add wasm32-unknown-unknown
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

# usage: need_program VARIABLE PROGRAM DEBIAN_PACKAGE CONDA_PACKAGE. Exports the program's path as VARIABLE.
need_program() {
  local own=$HOME/.cache/csiwatch-lab/$4
  # Under systemd, Debian's package would start a service whatever the runlevel.
  [[ -n $(find_program "$2" "$own/bin/$2") || -d /run/systemd/system ]] || apt_install "$3"
  [[ -n $(find_program "$2" "$own/bin/$2") ]] || micromamba create -qy -c conda-forge -p "$own" "$4" || true
  export "$1=$(find_program "$2" "$own/bin/$2")"
  [[ -n ${!1} ]] || { echo "Install $2 first: a test runs it." >&2; exit 1; }
}
