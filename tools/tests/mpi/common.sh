# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the adapters' tests share, in the guest.

# shellcheck source=tools/tests/lib/tap.sh
. /ummunotify/tools/tests/lib/tap.sh
programs=/ummunotify/build/programs
adapters=/usr/local/lib/ummunotify/libummunotify_adapters.so
shipped=(ummunotify run --strict --)
protected=(ummunotify run --strict --report --)
ucx=$programs/plugin-ucx.so libfabric=$programs/plugin-libfabric.so verbs=$programs/libverbs-fi.so
# For programs that mpi-on does not start.
export FI_VERBS_IFACE=d0 UCX_TLS=rc_verbs,ud_verbs,self UCX_IB_GID_INDEX=1 UCX_IB_ASYNC_EVENTS=n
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
