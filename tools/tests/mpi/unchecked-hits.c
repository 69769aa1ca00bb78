// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded after the adapters, makes libfabric serve hits without asking an imported monitor. */
#include <dlfcn.h>
#include <rdma/fi_ext.h>

static struct fi_ops theirs, ours;

static bool always(struct fid_mem_monitor *, const void *, size_t)
{
	return true;
}

static int bind_deaf(struct fid *cache, struct fid *monitor, uint64_t flags)
{
	((struct fid_mem_monitor *)monitor)->export_ops->valid = always;
	return theirs.bind(cache, monitor, flags);
}

int fi_open(uint32_t version, const char *name, void *attributes, size_t size, uint64_t flags,
	    struct fid **object, void *context)
{
	__typeof__(fi_open) *own = dlsym(dlopen("libfabric.so.1", RTLD_LAZY), __func__);
	int result = own(version, name, attributes, size, flags, object, context);

	if (!result) {
		theirs = *(*object)->ops;
		ours = theirs;
		ours.bind = bind_deaf;
		(*object)->ops = &ours;
	}
	return result;
}
