/* SPDX-License-Identifier: GPL-2.0 */
/* Each kind of memory that a program may register. */
#ifndef SELFTESTS_MEMORY_H
#define SELFTESTS_MEMORY_H

#include "operations.h"
#include "util.h"

enum memory_kind {
	MEMORY_private,
	MEMORY_thp,
	MEMORY_hugetlb,
	MEMORY_shared_hugetlb,
	MEMORY_shmem,
	MEMORY_file,		/* a private mapping of a file */
	MEMORY_shared_file,
	MEMORY_sysv,
};

struct memory {
	enum memory_kind kind;
	char *start;
	size_t length;
	int fd;			/* or -1 */
};

/* With no `start`, picks one that is aligned to a huge page. */
void create_memory(struct memory *memory, enum memory_kind kind, char *start, size_t length);
/* Maps the same kind of memory over whatever is there now. */
void map_memory(struct memory *memory);
/* Makes every page present, and for THP checks that they are huge. */
void fill_memory(struct memory *memory);
struct target part_of(const struct memory *memory, size_t offset, size_t length, char *aside);

#endif
