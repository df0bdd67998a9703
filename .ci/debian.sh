# shellcheck shell=bash

# from_debian PROGRAM PACKAGE
# Unless PROGRAM is on PATH, puts it there. Debian's package is unpacked under target/ and not
# installed, since that would start its service.
from_debian() {
    local unpacked=$PWD/target/$2
    PATH=$PATH:$unpacked/usr/bin:$unpacked/usr/sbin
    command -v "$1" >/dev/null && return
    local -a as_root=()
    [[ $EUID -eq 0 ]] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    rm -rf "$unpacked"
    mkdir -p "$unpacked"
    (cd "$unpacked" && apt-get download -qq "$2" && dpkg-deb --extract "$2"_*.deb .)
}
