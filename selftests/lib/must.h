/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTLIB_MUST_H
#define TESTLIB_MUST_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Aborts unless the condition holds. Unlike assert(), it is never compiled out. */
#define must(condition) must_hold(condition, #condition, __FILE__, __LINE__)

static inline void must_hold(bool held, const char *text, const char *file, int line)
{
	if (held)
		return;
	fprintf(stderr, "%s:%d: failed: %s (errno: %m)\n", file, line, text);
	abort();
}

#endif
