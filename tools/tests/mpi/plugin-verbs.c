// SPDX-License-Identifier: BSD-2-Clause
/*
 * A stack with no cache. It is built under the name of a provider of libfabric's, and so is cached
 * at libibverbs. EXTENDED needs a newer libibverbs than Debian 13's. $ACCESS_FLAGS is a number
 * that is added to the flags of each registration.
 */
#include <infiniband/verbs.h>
#include <stdio.h>

#include "lib/must.h"
#include "plugin.h"

static struct ibv_context *device;

static void *begin(void)
{
	struct ibv_pd *domain;

	if (!device) {
		device = ibv_open_device(ibv_get_device_list(NULL)[0]);
		/* Each copy of libibverbs has a list of its own. */
		printf("device %p\n", device->device);
	}
	domain = ibv_alloc_pd(device);
	must(domain);
	return domain;
}

static void *hold(void *domain, char *start, size_t size)
{
#ifdef EXTENDED
	struct ibv_mr *region = ibv_reg_mr_ex(domain, &(struct ibv_mr_init_attr){
		.comp_mask = IBV_REG_MR_MASK_ADDR, .addr = start, .length = size });
#else
	int flags = IBV_ACCESS_LOCAL_WRITE | atoi(getenv("ACCESS_FLAGS") ?: "0");
	struct ibv_mr *region = ibv_reg_mr(domain, start, size, flags);
#endif

	must(region && region->pd == domain && (char *)region->addr <= start);
	must((char *)region->addr + region->length >= start + size);
	return region;
}

static void release(void *, void *region)
{
	must(!ibv_dereg_mr(region));
}

static void end(void *domain)
{
	must(!ibv_dealloc_pd(domain));
}

const struct plugin plugin = { begin, hold, release, end };

static __attribute__((constructor)) void load(void)
{
	while_loading(&(const struct plugin){ begin, hold, release, end });
}
