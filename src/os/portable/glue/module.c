// SPDX-License-Identifier: GPL-2.0
/* What `module!` in ummunotify.rs makes for the other back end. */
#include <linux/module.h>

#include "glue.h"

static void *rust_module;

static int __init ummunotify_init(void)
{
	return umn_rust_load(&rust_module);
}
module_init(ummunotify_init);

static void __exit ummunotify_exit(void)
{
	umn_rust_unload(rust_module);
}
module_exit(ummunotify_exit);

MODULE_AUTHOR("The ummunotify maintainers");
MODULE_DESCRIPTION("Userspace MMU notifications");
MODULE_LICENSE("GPL");
MODULE_INFO(backend, "portable");
