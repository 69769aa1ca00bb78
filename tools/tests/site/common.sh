# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the tests in this folder share.

# shellcheck source=tools/tests/lib/tap.sh
. /ummunotify/tools/tests/lib/tap.sh
cd "$(mktemp -d)" || exit
PATH=/usr/local/bin:$PATH
adapters=/usr/local/lib/ummunotify/libummunotify_adapters.so
guest=/ummunotify/tools/vm/guest
# Each of these characters means something to a shell, to Tcl or to Lua.
awkward=$'a b\'c"d\\e$HOME`f`[g]]{h;é=#'

# Runs a shell's command that lists all the variables that ummunotify may set.
listing='env | grep -E "^(FI_|UCX_MEM|OMPI_(UMM|MCA_(mem|orte_fork))|PRTE_MCA_odls|SLURM_(UMM|TASK_PRO)|UMMUNOTIFY_[^AM]|UMMUNOTIFY_AU|LD_PRELOAD)" | sort'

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

# check_all TEST...: each is a function, whose name says what it tests.
check_all() {
	local test
	for test; do
		check "${test//_/ }" "$test"
	done
	finish
}
