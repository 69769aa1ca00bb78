/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that passes between admin.c and the Rust code, on both back ends. `make bindings` makes
 * sys.rs from this file. Only umn_total() may sleep.
 */
#ifndef UMMUNOTIFY_ADMIN_H
#define UMMUNOTIFY_ADMIN_H

enum umn_resource {
	UMN_WATCHES,
	UMN_FILES,
	UMN_PAGES,
	UMN_RESOURCES,
};

#define UMN_CAUSES 6

enum umn_count {
	/* One for each cause, in the order of their bits. */
	UMN_INVALIDATIONS,
	UMN_WATCHES_MADE = UMN_INVALIDATIONS + UMN_CAUSES,
	UMN_SEALS,
	UMN_KEPT,
	UMN_CHANGED,
	/* One for each resource. */
	UMN_REFUSALS,
	UMN_COUNTS = UMN_REFUSALS + UMN_RESOURCES,
};

void umn_set_default_limit(enum umn_resource resource, unsigned long value);
unsigned long umn_limit(enum umn_resource resource);

void umn_note_watch(unsigned long cookie, unsigned long start, unsigned long end);
/* The cause is below UMN_CAUSES. */
void umn_note_invalidation(unsigned long cookie, unsigned long start, unsigned long end,
			   unsigned long cause);
void umn_note_seal(void);
/* The error is 0 or a negative errno. */
void umn_note_recheck(unsigned long cookie, unsigned long start, unsigned long end, int error);
void umn_note_refusal(enum umn_resource resource);
unsigned long umn_total(enum umn_count count);

#endif
