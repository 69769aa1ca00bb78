# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the adapters' tests share, in the guest.

# shellcheck source=tools/tests/lib/tap.sh
. /ummunotify/tools/tests/lib/tap.sh
programs=/ummunotify/build/programs
adapters=/usr/local/lib/ummunotify/libummunotify_adapters.so
protected=(ummunotify run --strict --report --)
# libfabric would copy the small messages that keep 1,000 sends quick, and register nothing.
export FI_OFI_RXM_SAR_LIMIT=16384

without_the_device() {
	local status=0
	mv /dev/ummunotify /dev/hidden
	"$@" || status=$?
	mv /dev/hidden /dev/ummunotify
	return "$status"
}
