// SPDX-License-Identifier: GPL-2.0
/* What `module!` in ummunotify.rs makes for the other back end. */
#include <linux/module.h>

#include "glue.h"

static unsigned long max_user_watches, max_user_files, max_user_pages;
module_param(max_user_watches, ulong, 0);
MODULE_PARM_DESC(max_user_watches,
		 "Watches for each user (default: what fits in an eighth of RAM)");
module_param(max_user_files, ulong, 0);
MODULE_PARM_DESC(max_user_files, "Open files for each user (default: 4096)");
module_param(max_user_pages, ulong, 0);
MODULE_PARM_DESC(max_user_pages,
		 "Ring and status pages for each user (default: a sixteenth of RAM)");

static void *rust_module;

static int __init ummunotify_init(void)
{
	return umn_rust_load(max_user_watches, max_user_files, max_user_pages, &rust_module);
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
