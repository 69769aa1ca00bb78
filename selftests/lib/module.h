/* SPDX-License-Identifier: GPL-2.0 */
/* Loads and unloads the module at $UMMUNOTIFY_MODULE. Calls return 0 or an errno. */
#ifndef SELFTESTS_MODULE_H
#define SELFTESTS_MODULE_H

#include <sys/syscall.h>

#include "util.h"

static inline int unload_module(void)
{
	return error_of(syscall(SYS_delete_module, "ummunotify", O_NONBLOCK));
}

static inline int load_module(const char *parameters)
{
	const char *path = getenv("UMMUNOTIFY_MODULE");
	int fd, error;

	must(path);
	fd = open(path, O_RDONLY);
	must(fd >= 0);
	error = error_of(syscall(SYS_finit_module, fd, parameters, 0));
	close(fd);
	return error;
}

static inline void reload_module(const char *parameters)
{
	int error = unload_module();

	must(!error || error == ENOENT);
	must(!load_module(parameters));
}

#endif
