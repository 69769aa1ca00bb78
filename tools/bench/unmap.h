/* SPDX-License-Identifier: GPL-2.0 */
/* The munmap() that every monitor is timed on. */
#ifndef BENCH_UNMAP_H
#define BENCH_UNMAP_H

#include "lib/util.h"
#include "measure.h"

#define UNMAPPED_SIZE (4 * PAGE)
#define UNMAPS 500
/* Far from where mmap() puts things. Watches lie in cells of 32 KiB from here on. */
#define ARENA ((char *)(1UL << 40))
#define CELL (8 * PAGE)

/* The second half of a cell, which no background watch covers. */
static inline char *gap_in(size_t cell)
{
	return ARENA + cell * CELL + CELL / 2;
}

static inline char *map_at(char *start)
{
	must(mmap(start, UNMAPPED_SIZE, PROT_READ | PROT_WRITE,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE, -1,
		  0) == start);
	return start;
}

/* Keeps the page tables of a cell in place, so that munmap() does not pay for freeing them. */
static inline void anchor(size_t cell)
{
	must(mmap(gap_in(cell) - 2 * PAGE, PAGE, PROT_READ,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) != MAP_FAILED);
}

static inline double timed_unmap(char *start)
{
	return time_each(1, must(!munmap(start, UNMAPPED_SIZE)));
}

#endif
