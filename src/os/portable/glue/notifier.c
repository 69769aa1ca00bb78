// SPDX-License-Identifier: GPL-2.0
/* The MMU notifier. */

/* RHEL 8 keeps older callbacks, which carry no reason, unless this is defined first. */
#define RH_MMU_NOTIFIER_V2

#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/version.h>

#include "glue.h"
#include "ummunotify-probes.h"

struct umn_notifier {
	struct mmu_notifier subscription;
	struct mm_struct *mm;
	const void *listener;
	bool detaching;
};

/*
 * Linux 5.19 began to mark anonymous pages as exclusive, which keeps a pinned one from being copied
 * on write. Vendors have backported that, but no real pin has shown that they got all of it. So
 * this one question asks the version too, where a wrong "no" would let a cache go stale.
 */
bool umn_protection_replaces_pages(void)
{
#ifdef HAVE_ANON_EXCLUSIVE
	return LINUX_VERSION_CODE < KERNEL_VERSION(5, 19, 0);
#else
	return true;
#endif
}

static enum umn_change change_of(const struct mmu_notifier_range *range)
{
	switch (range->event) {
	case MMU_NOTIFY_UNMAP:
		return UMN_UNMAP;
	case MMU_NOTIFY_CLEAR:
		return UMN_CLEAR;
	case MMU_NOTIFY_PROTECTION_VMA:
		return UMN_MAPPING_PROTECTION;
	case MMU_NOTIFY_PROTECTION_PAGE:
	case MMU_NOTIFY_SOFT_DIRTY:
		return UMN_PAGE_PROTECTION;
#ifdef HAVE_NOTIFY_MIGRATE
	case MMU_NOTIFY_MIGRATE:
		return UMN_TO_DEVICE;
#endif
#ifdef HAVE_NOTIFY_EXCLUSIVE
	case MMU_NOTIFY_EXCLUSIVE:
		return UMN_TO_DEVICE;
#endif
	default:
		return UMN_UNKNOWN;
	}
}

static struct umn_notifier *notifier_of(struct mmu_notifier *subscription)
{
	return container_of(subscription, struct umn_notifier, subscription);
}

static void range_end(struct mmu_notifier *subscription, const struct mmu_notifier_range *range)
{
	umn_rust_invalidate(notifier_of(subscription)->listener, range->start, range->end,
			    change_of(range));
}

static int range_start(struct mmu_notifier *subscription, const struct mmu_notifier_range *range)
{
	range_end(subscription, range);
	return 0;
}

static void release(struct mmu_notifier *subscription, struct mm_struct *mm)
{
	struct umn_notifier *notifier = notifier_of(subscription);

	if (!READ_ONCE(notifier->detaching))
		umn_rust_release(notifier->listener);
}

static const struct mmu_notifier_ops notifier_operations = {
	.invalidate_range_start = range_start,
	.invalidate_range_end = range_end,
	.release = release,
};

int umn_notifier_attach(const void *listener, struct umn_notifier **attached)
{
	struct umn_notifier *notifier = kzalloc(sizeof(*notifier), GFP_KERNEL_ACCOUNT);
	int error;

	if (!notifier)
		return -ENOMEM;
	notifier->subscription.ops = &notifier_operations;
	notifier->mm = current->mm;
	notifier->listener = listener;
	error = mmu_notifier_register(&notifier->subscription, notifier->mm);
	if (error)
		kfree(notifier);
	else
		*attached = notifier;
	return error;
}

void umn_notifier_detach(struct umn_notifier *attached)
{
	/* Unregistering calls release() too, although the address space lives on. */
	WRITE_ONCE(attached->detaching, true);
	mmu_notifier_unregister(&attached->subscription, attached->mm);
	kfree(attached);
}
