/* SPDX-License-Identifier: GPL-2.0 */
/* Random numbers that depend on nothing but their seed. */
#ifndef RANDOM_JOB_RANDOM_H
#define RANDOM_JOB_RANDOM_H

#include <stdint.h>
#include <stdlib.h>

struct random {
	unsigned short state[3];
};

/* Each stream of one seed gives other numbers. */
static inline struct random random_stream(uint64_t seed, unsigned int stream)
{
	uint64_t mixed = (seed * 1000003 + stream + 1) * 0x9e3779b97f4a7c15;

	return (struct random){ { mixed >> 16, mixed >> 32, mixed >> 48 } };
}

static inline size_t random_below(struct random *random, size_t limit)
{
	return erand48(random->state) * limit;
}

#endif
