// SPDX-License-Identifier: GPL-2.0
/* Preloaded, it says at exit how often and how much a process has pinned through libibverbs. */
#include <stdio.h>

#include "../tests/mpi/pins.h"

static __attribute__((destructor)) void report(void)
{
	if (pins.total)
		fprintf(stderr, "\npinned %ld times, %ld bytes\n", pins.total, pins.bytes);
}
