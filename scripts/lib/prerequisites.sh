# shellcheck shell=bash
# Checks for the programs that the scripts need. A check that fails says how to get the program.

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

need_rust() {
  have cargo || fail "cargo is missing." \
    "Install Rust with rustup (https://rustup.rs), then open a new shell."
  local compiler=${CC:-cc}
  have "${compiler%% *}" || fail \
    "A C compiler is missing; SQLite is built from source." \
    "  Debian, Ubuntu: sudo apt install build-essential" \
    "  Fedora:         sudo dnf install gcc" \
    "  macOS:          xcode-select --install"
}

need_python() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || fail \
    "python3, version 3.10 or later, is missing." \
    "  Debian, Ubuntu: sudo apt install python3 python3-venv" \
    "  Fedora:         sudo dnf install python3" \
    "  macOS:          brew install python"
}

need_git() {
  have git || fail "git is missing; snapshots of watched folders are made with it." \
    "  Debian, Ubuntu: sudo apt install git" \
    "  Fedora:         sudo dnf install git" \
    "  macOS:          xcode-select --install"
}

need_venv() {
  need_python
  # Debian ships venv without ensurepip, so importing venv alone proves nothing.
  python3 -c 'import ensurepip, venv' 2>/dev/null || fail "Python's venv module is missing." \
    "  Debian, Ubuntu: sudo apt install python3-venv"
}

# need_conda [HINT...]: sets $conda to a client that can install from conda-forge.
need_conda() {
  for conda in micromamba mamba conda; do
    if have "$conda"; then return; fi
  done
  fail "micromamba is missing (mamba or conda will do too)." \
    "  Linux: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" \
    "  macOS: brew install micromamba" "$@"
}
