# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Settings with which MPI jobs register more of their messages, and run faster in the guest.

# libfabric would copy messages of up to 256 KiB, through 34 MB of its own pinned buffers.
export FI_OFI_RXM_BUFFER_SIZE=1024 FI_OFI_RXM_SAR_LIMIT=1024
# Its verbs provider searches this file for RDMA's symbols, which takes seconds in each process.
symbols=$(mktemp)
grep ' ib_' /proc/kallsyms >"$symbols"
mount --bind "$symbols" /proc/kallsyms
# UCX would pin tens of megabytes of its own buffers, and each fork would copy them.
export UCX_RC_VERBS_RX_QUEUE_LEN=64 UCX_UD_VERBS_RX_QUEUE_LEN=64
export UCX_IB_TX_BUFS_GROW=32 UCX_IB_RX_BUFS_GROW=64
# There are more threads than CPUs, so the holder of a spinlock is often not running.
export UCX_USE_MT_MUTEX=y
# Soft-RoCE's cost is mostly for each packet.
ip link set d0 mtu 9000
