/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way of putting new pages behind a buffer, for the tests of the library and the adapters. */
#ifndef TESTLIB_REPLACE_H
#define TESTLIB_REPLACE_H

#include "lib/proc.h"

enum backing { PRIVATE, SHARED_FILE, SYSV };

struct buffer {
	char *start;
	size_t size;
	int fd;
};

struct replacement {
	const char *name;
	enum backing memory;
	/* Leaves the buffer mapped and writable. */
	void (*apply)(struct buffer *buffer);
};

/* Ends with a null name. */
extern const struct replacement replacements[];
/* Whether this kernel is too old for it. The test must then say that it skipped it. */
bool kernel_lacks(const struct replacement *how);

/* At addresses of its own, which are never reused and which nothing else is mapped beside. */
struct buffer make_buffer(enum backing memory, size_t size);
bool all_bytes_are(const char *start, size_t size, char value);

#endif
