# shellcheck shell=bash
# Sourced by scripts that build ebb, from the top of the repository. What is missing comes from
# Debian's packages where that is possible, and from conda-forge otherwise.

TOOLCHAIN=${EBB_TOOLCHAIN:-${XDG_CACHE_HOME:-$HOME/.cache}/ebb}

die() {
  echo "error: $*" >&2
  exit 1
}

# from_conda NAME PACKAGE...: puts the packages first on the path, in a folder of their own.
from_conda() {
  local prefix=$TOOLCHAIN/$1
  shift
  if [[ ! -d $prefix/bin ]]; then
    command -v micromamba >/dev/null || die "install $1, or micromamba so that it can be fetched"
    echo "Installing $* in $prefix" >&2
    micromamba create -y -q -p "$prefix" -c conda-forge "$@" >/dev/null
  fi
  PATH=$prefix/bin:$PATH
}

# need COMMAND DEBIAN_PACKAGE [CONDA_PACKAGE]
need() {
  ! command -v "$1" >/dev/null || return 0
  if ((EUID == 0)) && command -v apt-get >/dev/null; then
    echo "Installing $2" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" >/dev/null
  else
    from_conda "$1" "${3:-$2}"
  fi
}

# need_rust [SUBCOMMAND...]: a cargo that is new enough, and has these subcommands.
need_rust() {
  local oldest found subcommand
  oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  found=$(cargo --version 2>/dev/null | cut -d' ' -f2) || true
  for subcommand; do
    cargo "$subcommand" --version >/dev/null 2>&1 || found=0
  done
  printf '%s\n' "$oldest" "${found:-0}" | sort -C -t. -k1,1n -k2,2n || from_conda "rust-$oldest" "rust=$oldest"
  need cc build-essential c-compiler
}
