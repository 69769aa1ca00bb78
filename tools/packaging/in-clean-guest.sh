# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs in the guest, after tap.sh: turns it into a node that has never seen the project.
set -u
release=$(uname -r)

become_a_plain_node() {
	local kernel package
	kernel=/lab/$(basename "$(dirname "$UMMUNOTIFY_MODULE")")
	mkdir /tmp/given
	cp /ummunotify/build/deb/*.deb /ummunotify/build/bin/{mpi-on,no-teardown.so,mpi-stale-mpich} /tmp/given
	rmmod ummunotify
	rm /etc/modprobe.d/lab.conf
	umount /usr/local /usr/lib/modules
	umount --lazy /ummunotify
	for package in "$kernel"/debs/linux-{base,headers,kbuild,source}-*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C /
	done
	# The kernel's own modules are left out, since depmod would take minutes over them.
	cp -n "$kernel/usr/lib/modules/$release"/modules.{order,builtin,builtin.modinfo} "/usr/lib/modules/$release"
	useradd --create-home user
}

runs_a_protected_job() {
	modprobe ummunotify
	capture 0 runuser -u user -- ummunotify check
	capture 0 runuser -u user -- ummunotify run --strict -- mpi-on mpich-ucx mpi-stale-% messages
	said 30 '^right '
	rmmod ummunotify
}

installs_userspace() {
	dpkg -i /tmp/given/{ummunotify,libummunotify0,libummunotify-dev}_*.deb
	[[ -e /usr/share/bash-completion/completions/ummunotify ]]
	dpkg -L ummunotify | grep man1/ummunotify-run.1
	printf '#include <ummunotify.h>\n#include <linux/ummunotify.h>\nint main(void) { return !ummunotify_last_error(); }' >a.c
	# shellcheck disable=SC2046
	cc a.c $(pkg-config --cflags --libs ummunotify) && ./a.out
}

# installs_module PACKAGE_FILE
installs_module() {
	dpkg -i "$1" || { cat /var/lib/dkms/ummunotify/*/build/make.log && false; }
	grep -qx ummunotify /usr/lib/modules-load.d/ummunotify*.conf
	grep -q 0666 /usr/lib/udev/rules.d/60-ummunotify*.rules
	runs_a_protected_job
}

purge_leaves_nothing() {
	dpkg --purge ummunotify-dkms ummunotify libummunotify-dev libummunotify0
	capture 0 find /etc /usr /var -xdev -name '*ummunotify*'
	said 0 ''
	capture 1 modprobe ummunotify
}

(set -e && become_a_plain_node) || exit
unset LD_LIBRARY_PATH
PATH=/usr/sbin:/usr/bin:/tmp/given
check 'the userspace packages install' installs_userspace
check 'the binary module package protects a job' installs_module /tmp/given/ummunotify-module-*.deb
check 'it can be purged' dpkg --purge "ummunotify-module-$release"
check 'DKMS builds a module that protects a job' installs_module /tmp/given/ummunotify-dkms_*.deb
check 'purging leaves nothing' purge_leaves_nothing
finish
