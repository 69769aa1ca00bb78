// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded after the adapters, makes libfabric's verbs provider go by the name in $MOCK_PROVIDER.
 * $MOCK_OPENS_KDREG2 has it open that device. With HIDE, and preloaded before the adapters, it
 * keeps them from seeing any pin instead.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

#ifdef HIDE
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j
#define PAST_THE_ADAPTERS own(__func__)(a, b, c, d, e, f, g, h, i, j)

typedef long function(WORDS);

static function *own(const char *name)
{
	return dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), name);
}

long ibv_alloc_pd(WORDS)
{
	return PAST_THE_ADAPTERS;
}

long ibv_reg_mr(WORDS)
{
	return PAST_THE_ADAPTERS;
}

long ibv_reg_mr_iova2(WORDS)
{
	return PAST_THE_ADAPTERS;
}

long ibv_dereg_mr(WORDS)
{
	return PAST_THE_ADAPTERS;
}

long ibv_cmd_reg_mr(WORDS)
{
	return PAST_THE_ADAPTERS;
}

long ibv_cmd_dereg_mr(WORDS)
{
	return PAST_THE_ADAPTERS;
}
#else
int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
	__typeof__(fi_fabric) *own = dlsym(dlopen("libfabric.so.1", RTLD_LAZY), __func__);
	int result = own(attributes, fabric, context);

	if (!strcmp(attributes->prov_name, "verbs"))
		attributes->prov_name = strdup(getenv("MOCK_PROVIDER"));
	if (getenv("MOCK_OPENS_KDREG2"))
		open("/dev/kdreg2", O_RDONLY);
	return result;
}
#endif
