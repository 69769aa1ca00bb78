/* SPDX-License-Identifier: GPL-2.0 */
/* The buffers of the random job, and what happens to them between transfers. */
#ifndef RANDOM_JOB_MEMORY_H
#define RANDOM_JOB_MEMORY_H

#include "../lib/replace.h"
#include "random.h"

/* Every buffer has at least this size, and at most twice as much. */
#define LEAST_SIZE (64 << 10)

enum origin { NOT_ALLOCATED, FROM_MALLOC, FROM_MMAP, FROM_REPLACEMENTS };

struct slot {
	enum origin origin;
	struct buffer buffer;
	/* For FROM_REPLACEMENTS: the way in which this buffer gets new pages. */
	const struct replacement *replacement;
};

/* Leaves the slot with a buffer, often the same one untouched. Returns the name of what it did. */
const char *change_at_random(struct slot *slot, struct random *random);
void free_slot(struct slot *slot);

#endif
