// SPDX-License-Identifier: BSD-2-Clause
/*
 * Uses Open MPI's own cache as a transfer layer does. Debian 12's Open MPI has no such layer that
 * works on soft-RoCE.
 */
#include <mpi.h>
#include <sys/syscall.h>

#include "../lib/open-mpi-cache.h"
#include "../lib/replace.h"

#define SIZE 65536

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
	char *buffer = make_buffer(PRIVATE, SIZE).start;
	struct cache *cache;
	void *registration;

	MPI_Init(&argc, &argv);
	cache = mca_rcache_base_module_create("grdma", NULL, &resources);
	for (int use = 0; use < 6; use++) {
		must(use != 3 || !syscall(SYS_madvise, buffer, SIZE, MADV_DONTNEED));
		must(!cache->get(cache, memset(buffer, 1, SIZE), SIZE, 0, 1, &registration));
		must(!cache->put(cache, registration));
	}
	printf("registered %d times\n", pins);
	return MPI_Finalize();
}
