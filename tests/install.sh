# shellcheck shell=bash
# Functions that install missing tools. Scripts source this file from the project's root.

export PATH="$PATH:/usr/sbin:/sbin"

# need PROGRAM:PACKAGE...
# Installs the Debian package of each PROGRAM that is missing. PROGRAM may also be the path of a file.
need() {
  local missing=() pair as_root=()
  for pair in "$@"; do
    command -v "${pair%:*}" >/dev/null || [[ -e ${pair%:*} ]] || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalents of these Debian packages: ${missing[*]}" >&2
    return 1
  fi
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

tools=${CARGO_TARGET_DIR:-$PWD/target}

# Installs the tools in tests/requirements.txt if necessary, and puts them on the PATH.
python_tools() {
  if ! cmp -s tests/requirements.txt "$tools/venv/requirements.txt"; then
    need python3:python3
    python3 -c 'import ensurepip' 2>/dev/null || need ensurepip:python3-venv
    python3 -m venv "$tools/venv"
    "$tools/venv/bin/pip" install -q -r tests/requirements.txt
    cp tests/requirements.txt "$tools/venv/"
  fi
  PATH=$tools/venv/bin:$PATH
}

# Installs the tools in tests/package.json if necessary, and puts them on the PATH.
node_tools() {
  if ! cmp -s tests/package.json "$tools/node/installed.json"; then
    need node:nodejs npm:npm
    install -D -m 644 tests/package.json "$tools/node/package.json"
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$tools/node"
    cp tests/package.json "$tools/node/installed.json"
  fi
  PATH=$tools/node/node_modules/.bin:$PATH
  export NODE_PATH=$tools/node/node_modules
}

# Installs PostgreSQL. Debian keeps its programs off the PATH, in a folder for each version.
postgres_server() {
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb:postgresql
}

# Builds the last release from its commit, and sets RELEASED_MUSTER to the binary's path.
released_muster() {
  local commit=11b6e49
  local root=$tools/releases/$commit
  if [[ ! -x $root/bin/muster ]]; then
    need git:git
    git cat-file -e "$commit" || { echo "The upgrade test needs the history: git fetch --unshallow" >&2; return 1; }
    local source
    source=$(mktemp -d)
    git archive "$commit" | tar -x -m -C "$source"
    # These options match those in tests/deploy/test_running.py, so the two share built dependencies.
    cargo install --quiet --debug --locked --config profile.dev.debug=false \
      --target-dir "$tools/installs" --path "$source" --root "$root"
    rm -r "$source"
  fi
  export RELEASED_MUSTER=$root/bin/muster
}

# from_conda FOLDER PROGRAM PACKAGE...
# Installs the packages from conda-forge into FOLDER, unless PROGRAM is already there.
from_conda() {
  [[ ! -x $1/bin/$2 ]] || return 0
  command -v micromamba >/dev/null || { echo "Install micromamba, to fetch $2" >&2; return 1; }
  micromamba create -q -y -p "$1" -c conda-forge "${@:3}"
}

# Puts Microsoft's .NET SDK on the PATH. It comes from conda-forge, because Debian has no package for it.
dotnet_sdk() {
  local root=$tools/dotnet/lib/dotnet
  from_conda "$tools/dotnet" ../lib/dotnet/dotnet dotnet-sdk=10
  export DOTNET_ROOT=$root
  PATH=$root:$PATH
}

# Puts Valkey on the PATH. It comes from conda-forge, because Debian 12 has no package for it.
valkey() {
  command -v valkey-server >/dev/null && return
  from_conda "$tools/valkey" valkey-server valkey-server
  PATH=$PATH:$tools/valkey/bin
}

# Puts actionlint on the PATH. It comes from conda-forge, because Debian has no package for it.
actionlint_tool() {
  from_conda "$tools/actionlint" actionlint actionlint
  PATH=$PATH:$tools/actionlint/bin
}
