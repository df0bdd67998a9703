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

# Puts etcd, etcdctl and etcdutl 3.5 first on PATH. Debian 12 has only 3.4, so they come from Debian 13,
# through a list of sources of their own, and are unpacked into the user's cache.
etcd_from_debian() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kvgroup/etcd-3.5
    PATH=$prefix/usr/bin:$PATH
    [[ -e $prefix/.installed ]] && return
    echo "installing etcd 3.5 in $prefix" >&2
    rm -rf -- "$prefix"
    mkdir -p "$prefix"/apt/{lists/partial,sources}
    # The mirror is the one that this machine already uses.
    local mirror
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '\,/debian/$,p' | tail -n1)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" \
        >"$prefix/apt/sources/trixie.list"
    local -a apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Acquire::Languages=none
        -o "Dir::Etc::SourceParts=$prefix/apt/sources" -o "Dir::State::Lists=$prefix/apt/lists"
        -o "Dir::Cache=$prefix/apt" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    (cd "$prefix/apt" && "${apt[@]}" download etcd-server/trixie etcd-client/trixie)
    local package
    for package in "$prefix"/apt/*.deb; do
        dpkg-deb --extract "$package" "$prefix"
    done
    rm -rf -- "$prefix/apt"
    touch "$prefix/.installed"
}
