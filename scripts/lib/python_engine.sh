# Installs and runs an engine that is written in Python. The script that sources this sets TITLE,
# NAME, SIZE and CONDA, defines usage and launch, and ends with: main "$@"

MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
REQUIREMENTS=$scripts/$NAME-cpu/requirements.txt

misuse() { usage >&2; exit 2; }

use_folder() {
  dir=$(cd "$1" && pwd)
  python=$dir/$NAME-env/bin/python
  export HF_HUB_DISABLE_TELEMETRY=1 PYTHONNOUSERSITE=1
}

install() {
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "This $TITLE set-up needs x86-64 Linux."
  mkdir -p "$1"
  use_folder "$1"
  local stamp
  stamp=$(echo "$MODEL ${CONDA[*]}" | cat - "$REQUIREMENTS" | cksum)
  if [[ -f $dir/installed && $(<"$dir/installed") == "$stamp" ]]; then
    echo "$TITLE is already installed in $dir"
    return
  fi
  need_conda "$TITLE is installed from conda-forge and PyPI."
  echo "Installing $TITLE into $dir ($SIZE)"
  rm -rf "$dir/installed" "$dir/$NAME-env"
  # A package cache of its own can be deleted afterwards, which saves gigabytes.
  MAMBA_ROOT_PREFIX=$dir/$NAME-downloads "$conda" create -q -y -p "$dir/$NAME-env" \
    --override-channels -c conda-forge "${CONDA[@]}"
  rm -rf "$dir/$NAME-downloads"
  "$python" -m pip install -q --no-deps --no-cache-dir --no-compile --only-binary :all: \
    --root-user-action ignore -r "$REQUIREMENTS"
  HF_HOME=$dir/hf "$python" "$scripts/lib/download_model.py" "$MODEL" "$dir/model"
  echo "$stamp" >"$dir/installed"
  echo "$TITLE is installed in $dir"
}

serve() {
  [[ -f $1/installed ]] || fail "$TITLE is not installed in $1. Run: $0 install $1"
  [[ $2 =~ ^[0-9]+$ ]] || fail "PORT must be a number, not '$2'."
  use_folder "$1"
  port=$2 run=$dir/run-$2
  shift 2
  mkdir -p "$run" "$dir/home"
  export HOME=$dir/home TMPDIR=$run TORCHDYNAMO_DISABLE=1 HF_HUB_OFFLINE=1 GLOO_SOCKET_IFNAME=lo
  launch "$@"
}

main() {
  case ${1:-} in
    install) (($# == 2)) || misuse; install "$2" ;;
    serve) (($# >= 3)) || misuse; shift; serve "$@" ;;
    -h | --help) usage ;;
    *) misuse ;;
  esac
}
