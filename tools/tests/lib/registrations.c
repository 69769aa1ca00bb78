// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>

#include "registrations.h"

struct registrations registrations;

/* ibv_reg_mr() ends up here too. The next in line may be the adapters'. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t length, uint64_t iova,
				unsigned int access)
{
	static __typeof__(ibv_reg_mr_iova2) *next;
	uintptr_t offset = (uintptr_t)registrations.covering - (uintptr_t)start;
	void (*after_pin)(void) = registrations.after_pin;
	struct ibv_mr *region;

	if (!next)
		next = dlsym(RTLD_NEXT, __func__);
	/* UCX loads it with RTLD_LOCAL. */
	if (!next)
		next = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), __func__);
	registrations.count += !registrations.covering || offset < length;
	registrations.domain = domain;
	region = next(domain, start, length, iova, access);
	registrations.after_pin = NULL;
	if (after_pin)
		after_pin();
	return region;
}
