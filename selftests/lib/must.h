/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SELFTESTS_MUST_H
#define SELFTESTS_MUST_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* For steps that only set a test up. It aborts, which the harness counts as a failure. */
#define must(condition) must_hold(condition, #condition, __FILE__, __LINE__)

static inline void must_hold(bool held, const char *text, const char *file, int line)
{
	if (held)
		return;
	fprintf(stderr, "# %s:%d: failed: %s (errno: %m)\n", file, line, text);
	abort();
}

#endif
