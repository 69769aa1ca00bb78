# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What in-root and on-node share. Both run in /job, on a system that make-node made.

# shellcheck source=tools/tests/lib/tap.sh
. ./tap.sh
export DEBIAN_FRONTEND=noninteractive
release=$(ls /lib/modules)
# The kernel's headers bring their compiler, but not the name cc.
# shellcheck disable=SC2034
cc=$(echo /usr/bin/gcc-[0-9]*)

# follows_the_manual HEADING RUNNER...: runs the first commands under a heading, as they are written.
follows_the_manual() {
	awk -v heading="$1" '$0 == heading { found = 1 } found && /code-block/ { inside = 1; next }
		inside && /^[^ ]/ { exit } inside' install.rst >/tmp/commands
	[[ -s /tmp/commands ]]
	capture 0 "${@:2}" 'bash -e /tmp/commands'
}

# The records of the package managers and of systemd, and DKMS's signing key, are not ours to remove.
# Nor is what Python caches as Debian 11's DKMS runs lsb_release.
files() {
	find /etc /lib /usr /var/lib /var/tmp -xdev |
		grep -Ev '^/var/(lib/(apt|dpkg|rpm|systemd|sudo|dkms/mok)|tmp/systemd)|__pycache__' | sort
}

remember_files() {
	files >/root/files
}

nothing_is_left() {
	files | diff /root/files -
	capture 1 modprobe --set-version "$release" --show-depends ummunotify
	said 1 'not found'
}

module_is_portable() {
	[[ $(modinfo -k "$release" -F backend ummunotify) == portable ]]
	[[ $(modinfo -k "$release" -F vermagic ummunotify) == "$release "* ]]
}

dkms_built_it_cleanly() {
	module_is_portable
	capture 0 cat /var/lib/dkms/ummunotify/*/"$release"/*/log/make.log
	said 1 'LD \[M\] .*ummunotify.ko$'
	said 0 '[Ww]arning|WARNING|compiler differs'
}
