/* SPDX-License-Identifier: GPL-2.0 */
/* Small things that every test needs. */
#ifndef SELFTESTS_UTIL_H
#define SELFTESTS_UTIL_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE ((size_t)4096)
#define HUGE_PAGE ((size_t)2 << 20)
#define NOBODY 65534

/* For steps that only set a test up. The harness counts an abort as a failure. */
#define must(condition) check_step(condition, #condition, __FILE__, __LINE__)
void check_step(bool held, const char *text, const char *file, int line);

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
long long setting(const char *name, long long fallback);
/* The count, divided by $UMMUNOTIFY_SHRINK. That suits a kernel with many checks. */
size_t many(size_t count);
uint64_t next_random(uint64_t *state);
double seconds_now(void);

#endif
