/* SPDX-License-Identifier: BSD-2-Clause */
/* How calls and children ended. */
#ifndef SELFTESTS_MUST_H
#define SELFTESTS_MUST_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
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

/* 0 if a call succeeded, and its errno if it returned a negative number. */
static inline int error_of(long result)
{
	return result < 0 ? errno : 0;
}

/* The child's exit status, or 128 plus the signal that killed it. */
static inline int wait_for(pid_t child)
{
	int status;

	must(child > 0 && waitpid(child, &status, 0) == child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

#endif
