/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's settings and counts, in /proc and /sys. */
#ifndef SELFTESTS_PROC_H
#define SELFTESTS_PROC_H

#include <fcntl.h>

#include "must.h"

static inline bool exists(const char *path)
{
	return !access(path, F_OK);
}

static inline void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	must_hold(fd >= 0 && write(fd, text, strlen(text)) >= 0, path, __FILE__, __LINE__);
	close(fd);
}

/* Finds the number after `label`, on the first line of a file that starts with it. */
static inline bool find_number(const char *path, const char *label, long long *number)
{
	FILE *file = fopen(path, "r");
	bool found = false;
	char line[256];

	must_hold(file, path, __FILE__, __LINE__);
	while (!found && fgets(line, sizeof(line), file))
		found = !strncmp(line, label, strlen(label));
	fclose(file);
	if (found)
		*number = strtoll(line + strlen(label), NULL, 10);
	return found;
}

static inline long long read_number(const char *path, const char *label)
{
	long long number = 0;

	must_hold(find_number(path, label, &number), label, __FILE__, __LINE__);
	return number;
}

/* Kernel memory that cannot be reclaimed. Only root gets an exact figure. */
static inline long long kernel_bytes(void)
{
	if (!geteuid())
		write_file("/proc/sys/vm/stat_refresh", "1");
	return 1024 * (read_number("/proc/meminfo", "SUnreclaim:") +
		       read_number("/proc/meminfo", "VmallocUsed:"));
}

/* A debugging allocator pads each object and holds freed ones back, which drowns that figure. */
static inline bool allocator_is_debugged(void)
{
	return exists("/sys/kernel/debug/kmemleak");
}

/* What this process has pinned. */
static inline long pinned_bytes(void)
{
	return 1024 * read_number("/proc/self/status", "VmPin:");
}

#endif
