# shellcheck shell=bash
# Installs missing tools. The scripts that use them source this file from the project's root.

export PATH="$PATH:/usr/sbin:/sbin"

# need PROGRAM:PACKAGE...
# Installs the Debian package of each program, or file, that is missing.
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
