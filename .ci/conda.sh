# shellcheck shell=bash

# from_conda PROGRAM PACKAGE VERSION
# Unless PROGRAM is on PATH, puts it there, installing it from conda-forge into the user's cache.
from_conda() {
    command -v "$1" >/dev/null && return
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kvgroup/$2-$3
    # The mark comes last, so that an interrupted install is done again.
    if [[ ! -e $prefix/.installed ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "needs $1 ($2 $3) on PATH, or micromamba to install it; found neither" >&2
            exit 1
        fi
        echo "installing $2 $3 in $prefix" >&2
        rm -rf -- "$prefix"
        if ! micromamba create -q -y -p "$prefix" -c conda-forge "$2=$3"; then
            echo "could not install $2 $3 from conda-forge" >&2
            exit 1
        fi
        touch "$prefix/.installed"
    fi
    PATH=$prefix/bin:$PATH
}
