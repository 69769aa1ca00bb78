// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded, keeps Open MPI's lookups from the adapter, as linking with -Bsymbolic would. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

int mca_rcache_base_vma_iterate(void *tree, void *start, size_t length, bool partial, void *visit,
				void *context)
{
	__typeof__(mca_rcache_base_vma_iterate) *own =
		dlsym(dlopen("libopen-pal.so.80", RTLD_LAZY), __func__);

	return own(tree, start, length, partial, visit, context);
}
