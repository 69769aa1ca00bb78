# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the adapters' tests share, in the guest.

# shellcheck source=tools/tests/lib/tap.sh
. /ummunotify/tools/tests/lib/tap.sh
programs=/ummunotify/build/programs
adapters=/usr/local/lib/ummunotify/libummunotify_adapters.so
protected=(ummunotify run --strict --report --)
declare -A adapter=([openmpi-ofi]=libfabric [openmpi-ucx]=UCX [openmpi-uct]='Open MPI' [mpich-ucx]=UCX)
# libfabric would copy the small messages that keep 1,000 sends quick, and register nothing.
export FI_OFI_RXM_SAR_LIMIT=16384

without_the_device() {
	local status=0
	mv /dev/ummunotify /dev/hidden
	"$@" || status=$?
	mv /dev/hidden /dev/ummunotify
	return "$status"
}

# notices FILTER: what jq makes of the array of the ranks' JSON lines must be true.
notices() {
	grep -a '^{"ummunotify":' "$output" | jq -se "$1"
	said 0 '^ummunotify:'
}
