// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The memory monitor that FI_MR_CACHE_MONITOR=ummunotify selects. */

#include "ofi_mr.h"

#if HAVE_UMMUNOTIFY_MONITOR

#include <ummunotify.h>

/* While dead entries gather, no munmap() pays for waking the thread. */
#define EVICTION_DELAY_MS 10

static struct ummunotify_monitor *device;

/* This only frees dead entries sooner. What keeps lookups right is ofi_ummunotify_valid(). */
static void ofi_ummunotify_evict(void *monitor)
{
	struct ummunotify_invalidation dead[64];
	size_t count, i;

	/* A writer may be waiting for ofi_ummunotify_stop(), which waits for this thread. */
	if (pthread_rwlock_tryrdlock(&mm_list_rwlock))
		return;
	while (!ummunotify_monitor_read(device, dead, ARRAY_SIZE(dead), &count) && count) {
		pthread_mutex_lock(&mm_lock);
		for (i = 0; i < count; i++)
			ofi_monitor_notify(monitor, dead[i].start, dead[i].length);
		pthread_mutex_unlock(&mm_lock);
	}
	pthread_rwlock_unlock(&mm_list_rwlock);
}

static void ofi_ummunotify_stop(struct ofi_mem_monitor *monitor)
{
	if (device)
		ummunotify_monitor_close(device);
	device = NULL;
}

static int ofi_ummunotify_start(struct ofi_mem_monitor *monitor)
{
	int ret = ummunotify_monitor_open(&device);

	if (!ret)
		ret = ummunotify_monitor_listen(device, EVICTION_DELAY_MS, ofi_ummunotify_evict,
						monitor);
	if (ret) {
		FI_WARN(&core_prov, FI_LOG_MR, "%s\n", ummunotify_last_error());
		ofi_ummunotify_stop(monitor);
	}
	return -ret;
}

static int ofi_ummunotify_subscribe(struct ofi_mem_monitor *monitor, const void *addr, size_t len,
				    union ofi_mr_hmem_info *hmem_info)
{
	return -ummunotify_monitor_watch(device, addr, len, 0, &hmem_info->ummunotify);
}

static void ofi_ummunotify_unsubscribe(struct ofi_mem_monitor *monitor, const void *addr,
				       size_t len, union ofi_mr_hmem_info *hmem_info)
{
	if (hmem_info->ummunotify)
		ummunotify_range_unwatch(hmem_info->ummunotify);
	hmem_info->ummunotify = NULL;
}

static bool ofi_ummunotify_valid(struct ofi_mem_monitor *monitor, const struct ofi_mr_info *info,
				 struct ofi_mr_entry *entry)
{
	return ummunotify_range_is_valid(entry->hmem_info.ummunotify);
}

#else

static int ofi_ummunotify_start(struct ofi_mem_monitor *monitor)
{
	FI_WARN(&core_prov, FI_LOG_MR, "libfabric was built without libummunotify\n");
	return -FI_ENOSYS;
}

#endif

static struct ofi_mem_monitor ofi_ummunotify = {
	.name = "ummunotify",
	.iface = FI_HMEM_SYSTEM,
	.init = ofi_monitor_init,
	.cleanup = ofi_monitor_cleanup,
	.start = ofi_ummunotify_start,
#if HAVE_UMMUNOTIFY_MONITOR
	.stop = ofi_ummunotify_stop,
	.subscribe_first = true,
	.subscribe = ofi_ummunotify_subscribe,
	.unsubscribe = ofi_ummunotify_unsubscribe,
	.valid = ofi_ummunotify_valid,
#else
	.stop = ofi_monitor_stop_no_op,
#endif
};

struct ofi_mem_monitor *ummunotify_monitor = &ofi_ummunotify;
