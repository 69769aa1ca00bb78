/* SPDX-License-Identifier: GPL-2.0 */
/* Small things that every test needs. */
#ifndef SELFTESTS_UTIL_H
#define SELFTESTS_UTIL_H

#include "proc.h"

#define PAGE ((size_t)getpagesize())
#define HUGE_PAGE huge_page_size()
#define NOBODY 65534

static inline uint64_t address(const void *pointer)
{
	return (uintptr_t)pointer;
}

/* That of a transparent huge page. */
size_t huge_page_size(void);
/* Small private pages, all present, between two inaccessible ones. */
char *map_pages(size_t count);
/* Addresses with no memory behind them yet. */
char *reserve(size_t length);
void discard(void *start, size_t length);

/* Returns once the thread or process is asleep. */
void wait_until_asleep(pid_t id);
/* Whether reading the byte raises the signal. Does not fork. */
bool read_raises(const void *byte, int signal);
void become_user(uid_t uid);

long long setting(const char *name, long long fallback);
/* The count, divided by $UMMUNOTIFY_SHRINK. That suits a kernel with many checks. */
size_t many(size_t count);
uint64_t next_random(uint64_t *state);

#endif
