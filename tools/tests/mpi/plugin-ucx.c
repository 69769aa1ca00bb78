// SPDX-License-Identifier: BSD-2-Clause
#include <ucp/api/ucp.h>

#include "lib/must.h"
#include "plugin.h"

static void *begin(void)
{
	ucp_params_t wanted = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_RMA };
	ucp_context_h context;

	/* The oldest release that this is run with. */
	must(!ucp_init_version(1, 13, &wanted, NULL, &context));
	return context;
}

static void *hold(void *context, char *start, size_t size)
{
	ucp_mem_map_params_t buffer = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = start,
		.length = size,
	};
	ucp_mem_h handle;

	must(!ucp_mem_map(context, &buffer, &handle));
	return handle;
}

static void release(void *context, void *handle)
{
	must(!ucp_mem_unmap(context, handle));
}

static void end(void *context)
{
	ucp_cleanup(context);
}

const struct plugin plugin = { begin, hold, release, end };

static __attribute__((constructor)) void load(void)
{
	while_loading(&(const struct plugin){ begin, hold, release, end });
}
