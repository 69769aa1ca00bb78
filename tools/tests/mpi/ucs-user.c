// SPDX-License-Identifier: BSD-2-Clause
/* Uses UCX's caches and events with no libucp, as its transports and other libraries do. */
#include <limits.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>

#include "lib/must.h"

#define SIZE 65536

static int registrations;
static void *unmapped;

static ucs_status_t count(void *, ucs_rcache_t *, void *, ucs_rcache_region_t *, uint16_t)
{
	registrations++;
	return UCS_OK;
}

static void forget(void *, ucs_rcache_t *, ucs_rcache_region_t *)
{
}

static void note(ucm_event_type_t, ucm_event_t *event, void *)
{
	unmapped = event->vm_unmapped.address;
}

static void *map(void)
{
	return mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Returns how many registrations three lookups take, or 0 if the cache is refused. */
static int try_cache(int events)
{
	static const ucs_rcache_ops_t operations = { .mem_reg = count, .mem_dereg = forget };
	ucs_rcache_params_t parameters = {
		.region_struct_size = sizeof(ucs_rcache_region_t),
		.ucm_events = events,
		.ops = &operations,
		.flags = UCS_RCACHE_FLAG_NO_PFN_CHECK,
		.max_regions = ULONG_MAX,
		.max_size = SIZE_MAX,
		.max_unreleased = SIZE_MAX,
	};
	ucs_rcache_region_t *region;
	void *buffer = map();
	ucs_rcache_t *cache;

	registrations = 0;
	if (ucs_rcache_create(&parameters, "test", NULL, &cache))
		return 0;
	for (int n = 0; n < 3; n++) {
		must(!ucs_rcache_get(cache, buffer, SIZE, 16, PROT_READ, NULL, &region));
		ucs_rcache_region_put(cache, region);
	}
	ucs_rcache_destroy(cache);
	return registrations;
}

static const char *try_subscribing(void)
{
	void *buffer = map();

	if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, note, NULL))
		return "refused";
	must(!munmap(buffer, SIZE));
	return unmapped == buffer ? "told" : "LEFT DEAF";
}

int main(void)
{
	printf("a cache of peers' memory: %d\n", try_cache(0));
	printf("a cache of our memory: %d\n", try_cache(UCM_EVENT_VM_UNMAPPED));
	printf("a subscriber: %s\n", try_subscribing());
	return 0;
}
