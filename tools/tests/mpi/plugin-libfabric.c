// SPDX-License-Identifier: BSD-2-Clause
#include "../lib/fabric.h"
#include "plugin.h"

static void *begin(void)
{
	return open_fabric_domain();
}

static void use(void *domain, char *start, size_t size)
{
	struct fid_mr *region;

	must(!fi_mr_reg(domain, start, size, FI_SEND | FI_RECV, 0, 0, 0, &region, NULL));
	must(!fi_close(&region->fid));
}

static void end(void *domain)
{
	must(!fi_close(domain));
}

const struct plugin plugin = { begin, use, end };

static __attribute__((constructor)) void load(void)
{
	while_loading(&(const struct plugin){ begin, use, end });
}
