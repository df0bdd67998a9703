# shellcheck shell=bash

apt_get() {
    local -a as_root=()
    [[ $EUID -eq 0 ]] || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

# install_debian PROGRAM
# Unless PROGRAM is on PATH, installs Debian's package of that name.
install_debian() {
    command -v "$1" >/dev/null && return
    apt_get update
    apt_get install -y "$1"
}

# from_debian PROGRAM PACKAGE
# Unless PROGRAM is on PATH, puts it there. Debian's package is unpacked under target/ and not
# installed, since that would start its service.
from_debian() {
    local unpacked=$PWD/target/$2
    PATH=$PATH:$unpacked/usr/bin:$unpacked/usr/sbin
    command -v "$1" >/dev/null && return
    apt_get update
    rm -rf "$unpacked"
    mkdir -p "$unpacked"
    (cd "$unpacked" && apt-get download -qq "$2" && dpkg-deb --extract "$2"_*.deb .)
}
