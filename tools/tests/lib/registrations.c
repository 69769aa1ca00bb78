// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>

#include "registrations.h"

struct registrations registrations;

typedef int pin_function(struct ibv_pd *domain, void *start, size_t length, uint64_t iova,
			 int access, void *region, void *command, size_t command_size, void *reply,
			 size_t reply_size);

/* A driver pins through this. The next in line may be the adapters', which has only versions. */
int ibv_cmd_reg_mr(struct ibv_pd *domain, void *start, size_t length, uint64_t iova, int access,
		   void *region, void *command, size_t command_size, void *reply, size_t reply_size)
{
	static pin_function *next;
	uintptr_t offset = (uintptr_t)registrations.covering - (uintptr_t)start;
	void (*after_pin)(void) = registrations.after_pin;
	int result;

	if (!next)
		next = dlvsym(RTLD_NEXT, __func__, "IBVERBS_PRIVATE_34");
	/* UCX loads it with RTLD_LOCAL. */
	if (!next)
		next = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), __func__);
	registrations.count += !registrations.covering || offset < length;
	registrations.domain = domain;
	result = next(domain, start, length, iova, access, region, command, command_size, reply,
		      reply_size);
	registrations.after_pin = NULL;
	if (after_pin)
		after_pin();
	return result;
}
