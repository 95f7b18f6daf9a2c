#!/bin/sh
# unpack-packages.sh DIR PACKAGE...: unpacks into DIR/usr those of the packages, and of their dependencies, that this machine
# lacks. It installs nothing. Without apt the programs must be the machine's own, and flyball-real names any that is missing.
set -eu
mkdir -p "$1/usr"
root=$(cd "$1" && pwd)
shift
command -v apt-get >/dev/null || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/archives/partial"
apt() { apt-get -qq -o Dir::State::lists="$work/lists" -o Dir::Cache="$work" -o Dir::Log="$work" -o Debug::NoLocking=1 -o APT::Sandbox::User=root "$@"; }
apt update
apt install --download-only --no-install-recommends --no-upgrade "$@"

for dir in bin sbin lib; do
	mkdir -p "$root/usr/$dir"
	ln -sfn "usr/$dir" "$root/$dir"
done
for package in "$work"/archives/*.deb; do
	[ ! -e "$package" ] || dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
done
