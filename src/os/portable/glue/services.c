// SPDX-License-Identifier: GPL-2.0
/* Functions for what the kernel offers as macros, or in a form that its configuration decides. */
#include <linux/interval_tree.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "glue.h"
#include "ummunotify-probes.h"

/* What the Rust code was compiled to expect. tree.rs has the same layouts. */
#define EXPECT(fact) _Static_assert(fact, "the prebuilt code needs " #fact)
EXPECT(PREBUILT_PAGE_KIB * 1024 == PAGE_SIZE);
EXPECT(sizeof(struct lock_class_key) <= sizeof(struct umn_lock_key));
EXPECT(sizeof(struct rb_node) == 24);
EXPECT(offsetof(struct rb_node, rb_right) == 8);
EXPECT(offsetof(struct rb_node, rb_left) == 16);
EXPECT(sizeof(struct rb_root_cached) == 16);
EXPECT(offsetof(struct rb_root_cached, rb_leftmost) == 8);
EXPECT(sizeof(struct interval_tree_node) == 48);
EXPECT(offsetof(struct interval_tree_node, start) == 24);
EXPECT(offsetof(struct interval_tree_node, last) == 32);
EXPECT(offsetof(struct interval_tree_node, __subtree_last) == 40);

void *umn_alloc(size_t size, bool charged)
{
	return kmalloc(size, charged ? GFP_KERNEL_ACCOUNT : GFP_KERNEL);
}

void umn_free(void *memory)
{
	kfree(memory);
}

void *umn_alloc_pages(size_t size, bool for_userspace)
{
	gfp_t flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;

#ifdef HAVE_KMEMCG_PAGE_TYPE
	/* Before Linux 5.11, charging a page gives it a type, and such a page cannot be mapped. */
	if (for_userspace)
		flags &= ~__GFP_ACCOUNT;
#endif
#ifdef HAVE_VMALLOC_WITHOUT_PROTECTION
	return __vmalloc(size, flags);
#else
	return __vmalloc(size, flags, PAGE_KERNEL);
#endif
}

void umn_free_pages(void *memory)
{
	vfree(memory);
}

int umn_copy_from_user(void *to, unsigned long from, size_t size)
{
	return copy_from_user(to, (const void __user *)from, size) ? -EFAULT : 0;
}

int umn_copy_to_user(unsigned long to, const void *from, size_t size)
{
	return copy_to_user((void __user *)to, from, size) ? -EFAULT : 0;
}

spinlock_t *umn_spinlock_new(const char *name, struct umn_lock_key *key)
{
	spinlock_t *lock = umn_alloc(sizeof(*lock), true);

	if (lock) {
		spin_lock_init(lock);
		lockdep_set_class_and_name(lock, (struct lock_class_key *)key, name);
	}
	return lock;
}

void umn_spinlock_free(spinlock_t *lock)
{
	kfree(lock);
}

void umn_spinlock_lock(spinlock_t *lock)
{
	spin_lock(lock);
}

void umn_spinlock_unlock(spinlock_t *lock)
{
	spin_unlock(lock);
}

struct mutex *umn_mutex_new(const char *name, struct umn_lock_key *key)
{
	struct mutex *lock = umn_alloc(sizeof(*lock), true);

	if (lock) {
		mutex_init(lock);
		lockdep_set_class_and_name(lock, (struct lock_class_key *)key, name);
	}
	return lock;
}

void umn_mutex_free(struct mutex *lock)
{
	mutex_destroy(lock);
	kfree(lock);
}

void umn_mutex_lock(struct mutex *lock)
{
	mutex_lock(lock);
}

void umn_mutex_unlock(struct mutex *lock)
{
	mutex_unlock(lock);
}

unsigned long umn_current_space(void)
{
	return current->flags & PF_KTHREAD ? 0 : (unsigned long)current->mm;
}

void umn_space_grab(unsigned long space)
{
	mmgrab((struct mm_struct *)space);
}

void umn_space_drop(unsigned long space)
{
	mmdrop((struct mm_struct *)space);
}

bool umn_space_is_alive(unsigned long space)
{
	return atomic_read(&((struct mm_struct *)space)->mm_users);
}

unsigned long umn_untagged(unsigned long address)
{
#ifdef untagged_addr
	address = untagged_addr(address);
#endif
	return address;
}

size_t umn_identify_pages(unsigned long start, void **ids, int count, bool write, bool may_fault)
{
	unsigned int flags = write ? FOLL_WRITE : 0;
	struct page **pages = (struct page **)ids;
	long found = 0, i;

	if (!umn_current_space())
		return 0;
	if (may_fault)
		found = get_user_pages_unlocked(start, count, pages, flags | FOLL_NOWAIT);
#ifdef HAVE_GUP_FAST_ONLY
	else
		found = get_user_pages_fast_only(start, count, flags, pages);
#endif
	for (i = 0; i < found; i++)
		put_page(pages[i]);
	return i;
}

unsigned long umn_total_ram_pages(void)
{
	struct sysinfo info;

	si_meminfo(&info);
	return info.totalram;
}

bool umn_fatal_signal_pending(void)
{
	return fatal_signal_pending(current);
}

void umn_yield_cpu(void)
{
	cond_resched();
}

void umn_report_panic(const char *file, size_t file_length, unsigned int line)
{
	pr_emerg("ummunotify: BUG: panicked at %.*s:%u\n", (int)file_length, file, line);
}
