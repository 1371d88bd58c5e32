# Installs what a Debian or Ubuntu machine lacks. The other scripts source this.
# shellcheck shell=bash

missing=()

# need PACKAGE CHECK...: notes PACKAGE as missing unless the command CHECK succeeds.
need() {
  "${@:2}" &>/dev/null || missing+=("$1")
}

has_program() {
  PATH=$PATH:/usr/sbin:/sbin command -v "$1"
}

has_file() {
  compgen -G "$1"
}

has_library() {
  [[ $(PATH=$PATH:/usr/sbin:/sbin ldconfig -p) == *"$1"* ]]
}

need_toolchain() {
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  if ! has_program cargo >/dev/null; then
    echo "error: Rust is not installed; install it with rustup, then run this again" >&2
    exit 1
  fi
  need gcc has_program cc
  need libc6-dev has_file /usr/include/stdlib.h
}

install_missing() {
  ((${#missing[@]})) || return 0
  if ! has_program apt-get >/dev/null; then
    echo "error: install this system's equivalents of these Debian packages, then run this again: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}" >&2
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  # One broken source, such as an old vendor's, should not stop the others from serving.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}
