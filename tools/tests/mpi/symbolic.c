// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded, has Open MPI make its caches past the adapter, as linking with -Bsymbolic would. */
#include <dlfcn.h>

void *mca_rcache_base_module_create(const char *kind, void *owner, void *resources)
{
	__typeof__(mca_rcache_base_module_create) *own =
		dlsym(dlopen("libopen-pal.so.80", RTLD_LAZY), __func__);

	return own(kind, owner, resources);
}
