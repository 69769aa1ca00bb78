/* SPDX-License-Identifier: BSD-2-Clause */
/* What plugin-host asks of a plug-in, which uses one stack. */
#ifndef MPI_PLUGIN_H
#define MPI_PLUGIN_H

#include <stddef.h>

struct plugin {
	/* Opens a domain, or a context. */
	void *(*begin)(void);
	/* Registers a buffer through the stack's cache. */
	void *(*hold)(void *domain, char *start, size_t size);
	void (*release)(void *domain, void *key);
	void (*end)(void *domain);
};

static inline void use_once(const struct plugin *plugin, void *domain, char *start, size_t size)
{
	plugin->release(domain, plugin->hold(domain, start, size));
}

/* The host's. A plug-in calls it from its constructor, and so with the loader's lock held. */
void while_loading(const struct plugin *plugin);

#endif
