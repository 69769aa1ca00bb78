// SPDX-License-Identifier: GPL-2.0
/*
 * As much of ROCm's runtime as UCX needs, with one GPU that has room for one buffer. The CPU cannot
 * touch the buffer's addresses, and each allocation has new pages of which the kernel says nothing.
 */
#include <dlfcn.h>

#include "lib/must.h"
#include "mock-gpu.h"

enum { SUCCESS, INVALID_ARGUMENT = 0x1001 };
enum { CPU = 1, GPU };
enum { AGENT_INFO_DEVICE = 17 };

/* The start of hsa_amd_pointer_info_t. */
struct pointer_info {
	uint32_t size, is_allocated;
	void *for_the_gpu, *for_the_host;
	size_t length;
	void *user_data;
	uint64_t owner;
};

static char *addresses, *pages;
long gpu_registrations;

static bool is_the_gpus(const void *address)
{
	return pages && (uintptr_t)address - (uintptr_t)addresses < GPU_ROOM;
}

char *behind(const void *address)
{
	return is_the_gpus(address) ? pages + ((char *)address - addresses) : (char *)address;
}

int hsa_amd_memory_pool_allocate(uint64_t, size_t, uint32_t, void **buffer)
{
	if (!addresses)
		addresses = mmap(NULL, GPU_ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pages = mmap(NULL, GPU_ROOM, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	*buffer = addresses;
	return SUCCESS;
}

int hsa_amd_memory_pool_free(void *)
{
	pages = NULL;
	return SUCCESS;
}

int hsa_amd_pointer_info(const void *address, struct pointer_info *info)
{
	*info = (struct pointer_info){ .size = info->size };
	if (is_the_gpus(address))
		*info = (struct pointer_info){ info->size, true, addresses, addresses, GPU_ROOM,
					       NULL, GPU };
	return SUCCESS;
}

int hsa_iterate_agents(int (*visit)(uint64_t agent, void *context), void *context)
{
	for (uint64_t agent = CPU; agent <= GPU; agent++)
		visit(agent, context);
	return SUCCESS;
}

int hsa_agent_get_info(uint64_t agent, int attribute, int *is_a_gpu)
{
	if (attribute != AGENT_INFO_DEVICE)
		return INVALID_ARGUMENT;
	*is_a_gpu = agent == GPU;
	return SUCCESS;
}

int hsa_amd_memory_async_copy(void *to, uint64_t, const void *from, uint64_t, size_t size)
{
	memcpy(behind(to), behind(from), size);
	return SUCCESS;
}

int hsa_amd_memory_lock(void *start, size_t, void *, int, void **for_the_gpu)
{
	*for_the_gpu = start;
	return SUCCESS;
}

static long succeed(void)
{
	return SUCCESS;
}

static long refuse(void)
{
	return INVALID_ARGUMENT;
}

#define IS(answer, name) long hsa_##name(void) __attribute__((alias(#answer)))

IS(succeed, init);
IS(succeed, amd_agent_iterate_memory_pools);
IS(succeed, amd_agents_allow_access);
IS(succeed, amd_ipc_memory_detach);
IS(succeed, amd_memory_unlock);
IS(succeed, signal_create);
IS(succeed, signal_destroy);
IS(succeed, signal_load_scacquire);
IS(succeed, signal_store_screlease);
IS(succeed, signal_wait_scacquire);
IS(refuse, amd_agent_memory_pool_get_info);
IS(refuse, amd_ipc_memory_attach);
IS(refuse, amd_ipc_memory_create);
IS(refuse, amd_memory_pool_get_info);
IS(refuse, amd_portable_export_dmabuf);

/* A driver for peer memory gives the card the GPU's pages. This comes after the adapters'. */
int ibv_cmd_reg_mr(void *domain, void *start, size_t length, uint64_t iova, int access,
		   void *region, void *command, size_t command_size, void *reply, size_t reply_size)
{
	__typeof__(ibv_cmd_reg_mr) *own = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), __func__);

	gpu_registrations += is_the_gpus(start);
	return own(domain, behind(start), length, iova, access, region, command, command_size,
		   reply, reply_size);
}
