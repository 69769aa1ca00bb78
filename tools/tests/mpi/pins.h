/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Counts the registrations that really pin, which a cache at libibverbs' own entry points does not
 * hide. Include it in one file of a program, and link with -rdynamic.
 */
#ifndef MPI_PINS_H
#define MPI_PINS_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

static struct {
	/* Only those that cover this byte count. */
	const void *covering;
	long count;
	/* Of all. */
	long total, bytes;
} pins;

/* The first call takes the loader's lock. */
static void *own_dontfork_range(void)
{
	static void *own;

	if (!own)
		own = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), "ibv_dontfork_range");
	return own;
}

/* libibverbs calls this before each pin that is not on demand. */
int ibv_dontfork_range(void *start, size_t length)
{
	__typeof__(ibv_dontfork_range) *own = own_dontfork_range();

	if ((uintptr_t)pins.covering - (uintptr_t)start < length)
		pins.count++;
	pins.total++;
	pins.bytes += length;
	return own(start, length);
}

#endif
