/* SPDX-License-Identifier: GPL-2.0 */
/* Each benchmark program prints lines of "METRIC VALUE", with times in nanoseconds. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdio.h>
#include <stdlib.h>

#include "lib/clock.h"

#define REPEATS 9

static inline int by_value(const void *left, const void *right)
{
	return (*(const double *)left > *(const double *)right) -
	       (*(const double *)left < *(const double *)right);
}

static inline void print_metric(const char *metric, double value)
{
	printf("%s %.2f\n", metric, value);
}

/* The median of some runs of `work`, after one to warm up. `work` returns a time for each step. */
static inline double median_of(double (*work)(void))
{
	double times[REPEATS];

	work();
	for (int i = 0; i < REPEATS; i++)
		times[i] = work();
	qsort(times, REPEATS, sizeof(*times), by_value);
	return times[REPEATS / 2];
}

/* Runs a statement `steps` times, and gives the time for each. */
#define time_each(steps, statement) ({ \
	const long total = (steps); \
	int64_t began = nanoseconds(); \
	for (long step = 0; step < total; step++) \
		statement; \
	(double)(nanoseconds() - began) / total; \
})

#endif
