/* SPDX-License-Identifier: BSD-2-Clause */
/* What plugin-host asks of a plug-in, which uses one stack. */
#ifndef MPI_PLUGIN_H
#define MPI_PLUGIN_H

#include <stddef.h>

struct plugin {
	/* Opens a domain, or a context. */
	void *(*begin)(void);
	/* Registers a buffer through the stack's cache, and releases it. */
	void (*use)(void *domain, char *start, size_t size);
	void (*end)(void *domain);
};

/* The host's. A plug-in calls it from its constructor, and so with the loader's lock held. */
void while_loading(const struct plugin *plugin);

#endif
