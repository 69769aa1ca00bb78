/* SPDX-License-Identifier: GPL-2.0 */
/* Small things that every test needs. */
#ifndef SELFTESTS_UTIL_H
#define SELFTESTS_UTIL_H

#include <fcntl.h>
#include <sys/wait.h>

#include "must.h"

#define PAGE ((size_t)4096)
#define HUGE_PAGE ((size_t)2 << 20)
#define NOBODY 65534

/* 0 if a call succeeded, and its errno if it returned a negative number. */
static inline int error_of(long result)
{
	return result < 0 ? errno : 0;
}

static inline uint64_t address(const void *pointer)
{
	return (uintptr_t)pointer;
}

/* Small private pages, all present, between two inaccessible ones. */
char *map_pages(size_t count);
/* Addresses with no memory behind them yet. */
char *reserve(size_t length);
void discard(void *start, size_t length);

/* Returns once the thread or process is asleep. */
void wait_until_asleep(pid_t id);
/* The child's exit status, or 128 plus the signal that killed it. */
int wait_for(pid_t child);
/* Whether reading the byte raises the signal. Does not fork. */
bool read_raises(const void *byte, int signal);
void become_user(uid_t uid);

void write_file(const char *path, const char *text);
/* The number after `label`, on the first line of a file that starts with it. */
long long read_number(const char *path, const char *label);
/* Kernel memory that cannot be reclaimed. Only root gets an exact figure. */
long long kernel_bytes(void);
long long setting(const char *name, long long fallback);
/* The count, divided by $UMMUNOTIFY_SHRINK. That suits a kernel with many checks. */
size_t many(size_t count);
uint64_t next_random(uint64_t *state);

#endif
