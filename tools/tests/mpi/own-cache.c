// SPDX-License-Identifier: BSD-2-Clause
/*
 * Uses Open MPI's own cache as a transfer layer does. Debian 12's Open MPI has no such layer that
 * works on soft-RoCE. The structures are those of opal/mca/rcache/rcache.h, which cannot be
 * included from an installation.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <sys/syscall.h>

#include "../lib/replace.h"

#define SIZE 65536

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

static int pins;

static int pin(void *, void *, size_t, void *)
{
	pins++;
	return 0;
}

static int unpin(void *, void *)
{
	return 0;
}

int main(int argc, char **argv)
{
	struct resources resources = { "test", NULL, 4096, pin, unpin };
	struct cache *(*create)(const char *kind, void *owner, struct resources *resources);
	char *buffer = make_buffer(PRIVATE, SIZE).start;
	struct cache *cache;
	void *registration;

	MPI_Init(&argc, &argv);
	create = dlsym(RTLD_DEFAULT, "mca_rcache_base_module_create");
	cache = create("grdma", NULL, &resources);
	for (int use = 0; use < 6; use++) {
		must(use != 3 || !syscall(SYS_madvise, buffer, SIZE, MADV_DONTNEED));
		must(!cache->get(cache, memset(buffer, 1, SIZE), SIZE, 0, 1, &registration));
		must(!cache->put(cache, registration));
	}
	printf("registered %d times\n", pins);
	return MPI_Finalize();
}
