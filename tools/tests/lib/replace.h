/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way of putting new pages behind a buffer, for the tests of the library and the adapters. */
#ifndef TESTLIB_REPLACE_H
#define TESTLIB_REPLACE_H

#include "lib/must.h"

enum memory { PRIVATE, SHARED_FILE, SYSV };

struct buffer {
	char *start;
	size_t size;
	int fd;
};

struct replacement {
	const char *name;
	enum memory memory;
	/* Leaves the buffer mapped and writable. */
	void (*apply)(struct buffer *buffer);
};

/* Ends with a null name. */
extern const struct replacement replacements[];

/* At addresses of its own, which are never reused and which nothing else is mapped beside. */
struct buffer make_buffer(enum memory memory, size_t size);
bool all_bytes_are(const char *start, size_t size, char value);
/* By the kernel's own count. */
long pinned_bytes(void);

#endif
