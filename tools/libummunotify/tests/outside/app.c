// SPDX-License-Identifier: BSD-2-Clause
/* A program that knows the library only as it is installed. It needs no device. */
#include <stdio.h>
#include <ummunotify.h>

static int pin(void *context, void *start, size_t length, uint32_t access, void **registration)
{
	*registration = start;
	return 0;
}

static void unpin(void *context, void *registration)
{
	puts("unpinned");
}

int main(void)
{
	struct ummunotify_backend backend = { NULL, pin, unpin };
	struct ummunotify_handle handle;
	struct ummunotify_cache *cache;

#ifndef AS_RELEASED
	printf("version %s\n", ummunotify_version());
#endif
	return ummunotify_cache_open(&backend, NULL, &cache) ||
	       ummunotify_cache_get(cache, &backend, sizeof(backend), 0, &handle) ||
	       ummunotify_handle_release(&handle) || ummunotify_cache_close(cache);
}
