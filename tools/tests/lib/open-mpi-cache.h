/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Open MPI's own cache, as a transfer layer sees it. The structures are those of
 * opal/mca/rcache/rcache.h, which cannot be included from an installation.
 */
#ifndef TESTLIB_OPEN_MPI_CACHE_H
#define TESTLIB_OPEN_MPI_CACHE_H

#include <stddef.h>
#include <stdint.h>

struct resources {
	const char *name;
	void *context;
	size_t registration_size;
	int (*pin)(void *context, void *start, size_t size, void *registration);
	int (*unpin)(void *context, void *registration);
};

struct cache {
	void *component;
	int (*get)(struct cache *cache, void *start, size_t size, uint32_t flags, int32_t access,
		   void **registration);
	int (*put)(struct cache *cache, void *registration);
};

/* Call this after MPI_Init(). It is weak, so that a program runs on any release's libopen-pal. */
__attribute__((weak)) struct cache *mca_rcache_base_module_create(const char *kind, void *owner,
								  struct resources *resources);

#endif
