// SPDX-License-Identifier: GPL-2.0
/* Preloaded, has libfabric's efa provider take soft-RoCE for its card, as far as registering. */
#include <dlfcn.h>
#include <infiniband/efadv.h>
#include <string.h>

int efadv_query_device(struct ibv_context *, struct efadv_device_attr *card, uint32_t size)
{
	const struct efadv_device_attr small = {
		.max_sq_wr = 256,
		.max_rq_wr = 256,
		.max_sq_sge = 2,
		.max_rq_sge = 2,
		.inline_buf_size = 32,
	};

	memcpy(memset(card, 0, size), &small, size < sizeof(small) ? size : sizeof(small));
	return 0;
}

/* The provider reads a card's PCI address, and its driver's name, from where its links lead. */
char *realpath(const char *link, char *target)
{
	__typeof__(realpath) *own = dlvsym(RTLD_NEXT, __func__, "GLIBC_2.3");

	if (target && strstr(link, "rxe0/device"))
		return strcpy(target, "/pci/0000:10:1b.0");
	return own(link, target);
}

char *__realpath_chk(const char *link, char *target, size_t)
{
	return realpath(link, target);
}
