# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the tests in this folder share.

# shellcheck source=tools/tests/lib/tap.sh
. /ummunotify/tools/tests/lib/tap.sh
cd "$(mktemp -d)" || exit
PATH=/usr/local/bin:$PATH
adapters=/usr/local/lib/ummunotify/libummunotify_adapters.so
# How LD_PRELOAD names them, and a pattern for that.
entry=${adapters%/*}/\$PLATFORM/${adapters##*/}
preloaded=${entry/\$/[$]}
guest=/ummunotify/tools/vm/guest
# Each of these characters means something to a shell, to Tcl or to Lua.
awkward=$'a b\'c"d\\e$HOME`f`[g]]{h;é=#'

# Runs a shell's command that lists all the variables that ummunotify may set.
listing='env | grep -E "^(FI_|UCX_MEM|APPTAINER_|MPIR_|OMPI_(UMM|MCA_(mem|hook|orte_fork))|PRTE_MCA_odls|SLURM_(UMM|TASK_PRO)|UMMUNOTIFY_[^AM]|UMMUNOTIFY_AU|LD_PRELOAD)" | sort'

# move_adapters [CHARACTERS]: copies them to a path with every awkward character but those, and but
# the ones that LD_PRELOAD cannot hold.
# shellcheck disable=SC2120
move_adapters() {
	local folder
	folder=$PWD/$(tr -d " \$${1-}" <<<"$awkward")
	mkdir -p "$folder"
	cp "$adapters" "$folder"
	export UMMUNOTIFY_ADAPTERS=$folder/${adapters##*/}
}

# find_apptainer: puts it on PATH, with a configuration that the guest can change.
# The image is the lab's own Debian, in which ummunotify is not installed.
find_apptainer() {
	local prefix=/lab/$LAB_APPTAINER node
	cp -R "$prefix/etc/apptainer" /etc
	# Slurm's PMIx shares files with the ranks there.
	echo 'bind path = /var/spool/slurm' >>/etc/apptainer/apptainer.conf
	for node in node1 node2; do
		$guest/on-node $node mount --bind /etc/apptainer "$prefix/etc/apptainer"
	done
	ln -s "$prefix/bin/apptainer" /usr/local/bin
	ln -s "/lab/$LAB_ROOT" image
	[[ ! -e image$adapters && ! -e image/usr/local/bin/ummunotify ]]
}

# check_all TEST...: each is a function, whose name says what it tests.
check_all() {
	local test
	for test; do
		check "${test//_/ }" "$test"
	done
	finish
}
