// SPDX-License-Identifier: GPL-2.0
/* bench-watches-MONITOR: the same work for each kernel monitor, beside 1,000 other watches. */
#include "monitors.h"
#include "unmap.h"

#define OTHERS 1000
#define BURST 64

static char *place;

static double pair(void)
{
	double time;

	map_at(place);
	time = time_each(2000, (watch(OTHERS, place, UNMAPPED_SIZE), unwatch(OTHERS)));
	must(!munmap(place, UNMAPPED_SIZE));
	return time;
}

static double burst(void)
{
	return time_each(30, ({
		for (int i = 0; i < BURST; i++)
			watch(OTHERS + i, ARENA + i * CELL + PAGE, PAGE);
		for (int i = 0; i < BURST; i++)
			unwatch(OTHERS + i);
	})) / BURST;
}

static double cycle(void)
{
	double total = 0;

	for (int i = 0; i < UNMAPS; i++) {
		map_at(place);
		total += time_each(1, ({
			watch(OTHERS, place, UNMAPPED_SIZE);
			must(!munmap(place, UNMAPPED_SIZE) && has_changed(OTHERS));
			unwatch(OTHERS);
		}));
	}
	return total / UNMAPS;
}

int main(void)
{
	open_monitor();
	place = gap_in(OTHERS / 2);
	for (int i = 0; i < OTHERS; i++) {
		must(mmap(ARENA + i * CELL, 2 * PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1,
			  0) != MAP_FAILED);
		watch(i, ARENA + i * CELL, PAGE);
	}
	print_metric("pair", median_of(pair));
	print_metric("burst", median_of(burst));
	print_metric("cycle", median_of(cycle));
	return 0;
}
