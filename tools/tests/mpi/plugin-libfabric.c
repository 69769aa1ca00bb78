// SPDX-License-Identifier: BSD-2-Clause
#include "../lib/fabric.h"
#include "plugin.h"

static void *begin(void)
{
	return open_fabric_domain();
}

static void *hold(void *domain, char *start, size_t size)
{
	struct fid_mr *region;

	must(!fi_mr_reg(domain, start, size, FI_SEND | FI_RECV, 0, 0, 0, &region, NULL));
	return region;
}

static void release(void *, void *region)
{
	must(!fi_close(region));
}

static void end(void *domain)
{
	must(!fi_close(domain));
}

const struct plugin plugin = { begin, hold, release, end };

static __attribute__((constructor)) void load(void)
{
	while_loading(&(const struct plugin){ begin, hold, release, end });
}
