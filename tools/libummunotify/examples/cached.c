// SPDX-License-Identifier: BSD-2-Clause
/* cc cached.c $(pkg-config --cflags --libs ummunotify libibverbs) */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <ummunotify.h>

/* So large that malloc() returns it to the kernel when it is freed. */
#define SIZE (64 << 20)

static void check(int error)
{
	if (error) {
		fprintf(stderr, "%s\n", ummunotify_last_error());
		exit(1);
	}
}

static void transfer(struct ummunotify_cache *cache, void *buffer)
{
	struct ummunotify_handle handle;
	struct ibv_mr *region;

	check(ummunotify_cache_get(cache, buffer, SIZE, IBV_ACCESS_LOCAL_WRITE, &handle));
	region = handle.registration;
	printf("%p: lkey %#x\n", buffer, region->lkey);
	/* Post the work request here, and keep the handle until it completes. */
	check(ummunotify_handle_release(&handle));
}

int main(void)
{
	struct ummunotify_cache_options options = { .max_bytes = 1 << 30 };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *device = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ummunotify_statistics statistics;
	struct ummunotify_cache *cache;

	if (!device) {
		fprintf(stderr, "cannot open an RDMA device\n");
		return 1;
	}
	check(ummunotify_cache_open_verbs(ibv_alloc_pd(device), &options, &cache));
	for (int round = 0; round < 2; round++) {
		void *buffer = malloc(SIZE);

		/* A miss, even at the old address, since the pages are new. Then a hit. */
		transfer(cache, buffer);
		transfer(cache, buffer);
		free(buffer);
	}
	check(ummunotify_cache_statistics(cache, &statistics));
	printf("%d hits, %d misses\n", (int)statistics.hits, (int)statistics.misses);
	check(ummunotify_cache_close(cache));
	return 0;
}
