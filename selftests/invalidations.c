// SPDX-License-Identifier: GPL-2.0
/*
 * Each operation on each kind of memory, with a real pin as the oracle: replaced pages are always
 * reported, and changes of protection on small pages are not.
 */
#include <sys/shm.h>

#include "kselftest_harness.h"
#include "lib/device.h"
#include "lib/memory.h"
#include "lib/pin.h"

/* The memory is three huge pages long. Operations act on the middle one where they can. */
#define LENGTH (3 * HUGE_PAGE)
#define MIDDLE (memory->start + HUGE_PAGE)
#define KSM "/sys/kernel/mm/ksm/"

static void do_munmap(struct memory *memory)
{
	must(!munmap(MIDDLE, HUGE_PAGE));
}

static void do_map_fixed(struct memory *memory)
{
	struct memory other;

	create_memory(&other, MEMORY_private, MIDDLE, HUGE_PAGE);
}

static void do_shm_remap(struct memory *memory)
{
	struct memory other;

	create_memory(&other, MEMORY_sysv, MIDDLE, HUGE_PAGE);
}

static void do_shmdt(struct memory *memory)
{
	must(!shmdt(memory->start));
}

static void do_remap_file_pages(struct memory *memory)
{
	must(!remap_file_pages(MIDDLE, HUGE_PAGE, 0, 0, 0));
}

static void move_middle(struct memory *memory, int flags)
{
	struct memory target;

	create_memory(&target, MEMORY_private, NULL, HUGE_PAGE);
	must(mremap(MIDDLE, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED | flags,
		    target.start) == target.start);
}

static void do_mremap(struct memory *memory)
{
	move_middle(memory, 0);
}

static void do_dontunmap(struct memory *memory)
{
	move_middle(memory, MREMAP_DONTUNMAP);
}

#define ADVICE(name, advice) \
	static void do_##name(struct memory *memory) { must(!madvise(MIDDLE, HUGE_PAGE, advice)); }

ADVICE(dontneed, MADV_DONTNEED)
ADVICE(guard, MADV_GUARD_INSTALL)
ADVICE(remove, MADV_REMOVE)
ADVICE(free, MADV_FREE)
ADVICE(pageout, MADV_PAGEOUT)

static void do_free_then_pageout(struct memory *memory)
{
	do_free(memory);
	do_pageout(memory);
}

static void do_truncate(struct memory *memory)
{
	must(!ftruncate(memory->fd, HUGE_PAGE) && !ftruncate(memory->fd, LENGTH));
}

static void do_punch(struct memory *memory)
{
	must(!fallocate(memory->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, HUGE_PAGE,
			HUGE_PAGE));
}

static void in_child(void (*operation)(struct memory *), struct memory *memory)
{
	pid_t child;

	/* Keeps the fork itself from being reported. */
	must(!madvise(memory->start, LENGTH, MADV_DONTFORK));
	child = fork();
	if (!child) {
		operation(memory);
		_exit(0);
	}
	must(!wait_for(child));
}

static void do_punch_by_other(struct memory *memory)
{
	in_child(do_punch, memory);
}

static void do_truncate_by_other(struct memory *memory)
{
	in_child(do_truncate, memory);
}

static void protect(char *start, size_t length)
{
	must(!mprotect(start, length, PROT_READ) &&
	     !mprotect(start, length, PROT_READ | PROT_WRITE));
}

static void do_mprotect(struct memory *memory)
{
	protect(MIDDLE, HUGE_PAGE);
}

static void do_mprotect_part(struct memory *memory)
{
	protect(MIDDLE + PAGE, PAGE);
}

static void do_fork(__attribute__((unused)) struct memory *memory)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	must(!wait_for(child));
}

static void do_system(__attribute__((unused)) struct memory *memory)
{
	must(!system("exit 0"));
}

static void do_clear_refs(__attribute__((unused)) struct memory *memory)
{
	write_file("/proc/self/clear_refs", "4");
}

static void do_compact(__attribute__((unused)) struct memory *memory)
{
	write_file("/proc/sys/vm/compact_memory", "1");
}

static void do_collapse(struct memory *memory)
{
	/* Small pages that are pinned cannot be collapsed, and huge ones need not be. */
	must(!madvise(MIDDLE, HUGE_PAGE, MADV_HUGEPAGE));
	must(!madvise(MIDDLE, HUGE_PAGE, MADV_COLLAPSE) == (memory->kind == MEMORY_thp));
}

static void do_mlock(struct memory *memory)
{
	must(!mlock(MIDDLE, HUGE_PAGE) && !munlock(MIDDLE, HUGE_PAGE));
}

static void do_ksm(struct memory *memory)
{
	long long scans = read_number(KSM "full_scans", "");

	must(!madvise(MIDDLE, HUGE_PAGE, MADV_MERGEABLE));
	write_file(KSM "pages_to_scan", "1000");
	write_file(KSM "run", "1");
	while (read_number(KSM "full_scans", "") < scans + 3)
		usleep(10000);
	write_file(KSM "run", "0");
}

enum verdict {
	REPLACED,	/* and so reported, with the given cause */
	NEEDLESS,	/* the pages stay, but the kernel may say CLEARED */
	QUIET,		/* the pages stay; only a file that asks hears the given cause */
};

FIXTURE(case_of) {};
FIXTURE_SETUP(case_of) {}
FIXTURE_TEARDOWN(case_of) {}
FIXTURE_VARIANT(case_of) {
	void (*operation)(struct memory *memory);
	enum memory_kind kind;
	enum verdict verdict;
	__u32 cause;
};

#define ON(kind, operation, ...) \
	FIXTURE_VARIANT_ADD(case_of, operation##_on_##kind) \
	{ do_##operation, MEMORY_##kind, __VA_ARGS__ }
#define ON_SMALL_SHARED(...) ON(shmem, __VA_ARGS__); ON(shared_file, __VA_ARGS__); \
	ON(sysv, __VA_ARGS__)
#define ON_SMALL_PRIVATE(...) ON(private, __VA_ARGS__); ON(file, __VA_ARGS__)
#define ON_SHARED(...) ON_SMALL_SHARED(__VA_ARGS__); ON(shared_hugetlb, __VA_ARGS__)
#define ON_PRIVATE(...) ON_SMALL_PRIVATE(__VA_ARGS__); ON(thp, __VA_ARGS__); \
	ON(hugetlb, __VA_ARGS__)
#define ON_SHARED_FILES(...) ON(shmem, __VA_ARGS__); ON(shared_file, __VA_ARGS__); \
	ON(shared_hugetlb, __VA_ARGS__)
#define ON_ANONYMOUS(...) ON(private, __VA_ARGS__); ON(thp, __VA_ARGS__)
#define ON_ALL(...) ON_PRIVATE(__VA_ARGS__); ON_SHARED(__VA_ARGS__)

ON_ALL(munmap, REPLACED, UNMAPPED);
ON_ALL(map_fixed, REPLACED, UNMAPPED);
ON_ALL(shm_remap, REPLACED, UNMAPPED);
ON_ALL(mremap, REPLACED, UNMAPPED);
ON(sysv, shmdt, REPLACED, UNMAPPED);
ON_SMALL_SHARED(remap_file_pages, REPLACED, UNMAPPED);
ON_SMALL_PRIVATE(dontunmap, REPLACED, UNMAPPED);
ON(thp, dontunmap, REPLACED, UNMAPPED);
ON_PRIVATE(dontneed, REPLACED, CLEARED);
ON_SMALL_PRIVATE(guard, REPLACED, CLEARED);
ON_SMALL_SHARED(guard, REPLACED, CLEARED);
ON(thp, guard, REPLACED, CLEARED);
ON_SHARED(remove, REPLACED, CLEARED);
ON_SHARED_FILES(truncate, REPLACED, CLEARED);
ON_SHARED_FILES(truncate_by_other, REPLACED, CLEARED);
ON(file, truncate, REPLACED, CLEARED);
ON(file, truncate_by_other, REPLACED, CLEARED);
ON_SHARED_FILES(punch, REPLACED, CLEARED);
ON_SHARED_FILES(punch_by_other, REPLACED, CLEARED);

ON_ALL(mprotect, QUIET, PROTECTION);
ON_SMALL_PRIVATE(fork, QUIET, PROTECTION);
ON_SHARED(fork, QUIET, 0);
ON_ALL(clear_refs, QUIET, PROTECTION);
ON_ALL(system, QUIET, 0);
ON_ALL(mlock, QUIET, 0);
ON_ANONYMOUS(pageout, QUIET, 0);
ON_ANONYMOUS(collapse, QUIET, 0);
ON_PRIVATE(compact, QUIET, 0);

ON_ANONYMOUS(free, NEEDLESS, 0);
ON_ANONYMOUS(free_then_pageout, NEEDLESS, 0);
ON_ANONYMOUS(ksm, NEEDLESS, 0);
ON_SHARED(dontneed, NEEDLESS, 0);
ON_SMALL_SHARED(pageout, NEEDLESS, 0);
ON_SHARED(compact, NEEDLESS, 0);
/* Splitting a mapping inside an aligned 2 MiB says CLEARED for all of that, huge page or not. */
ON_SMALL_PRIVATE(mprotect_part, NEEDLESS, 0);
ON_SMALL_SHARED(mprotect_part, NEEDLESS, 0);
ON(thp, mprotect_part, NEEDLESS, 0);
ON(thp, fork, NEEDLESS, 0);
ON(hugetlb, fork, NEEDLESS, 0);

/* With no event, returns one that is all zero. */
static struct ummunotify_event only_event(struct client *client)
{
	struct ummunotify_event event = {};

	take_events(client, &event, 1);
	return event;
}

static bool covers(struct ummunotify_event event, char *page)
{
	return event.hint_start <= address(page) && address(page) + PAGE <= event.hint_end;
}

TEST_F_TIMEOUT(case_of, pin, 300)
{
	struct ummunotify_event from_classic, from_ring, from_asking;
	struct client classic, ring, asking;
	struct ummunotify_watch watch;
	struct memory memory;
	size_t replaced = 0;
	struct pins pins;
	bool valid;

	open_classic(&classic);
	open_ring(&ring, 4);
	open_extended(&asking, 0, UMMUNOTIFY_SETUP_PROTECTION);
	open_pins(&pins, 1);
	create_memory(&memory, variant->kind, NULL, LENGTH);
	fill_memory(&memory);
	/* Nothing races here, so pin first: moving pages to pin them would count as a hit. */
	ASSERT_EQ(0, pin(&pins, 0, memory.start, LENGTH));
	ASSERT_EQ(0, add_region(&classic, memory.start, LENGTH, 1));
	watch = add_watch(&ring, memory.start, LENGTH, 1, 0);
	add_watch(&asking, memory.start, LENGTH, 1, 0);

	variant->operation(&memory);

	/* Before the oracle touches the pages. */
	valid = is_valid(&ring, &watch);
	from_classic = only_event(&classic);
	from_ring = only_event(&ring);
	from_asking = only_event(&asking);
	for (char *page = memory.start; page < memory.start + LENGTH; page += 8 * PAGE) {
		if (!was_replaced(&pins, 0, page))
			continue;
		replaced++;
		ASSERT_TRUE(covers(from_classic, page));
		ASSERT_TRUE(covers(from_ring, page));
	}

	EXPECT_EQ(variant->verdict == REPLACED, replaced > 0);
	switch (variant->verdict) {
	case REPLACED:
		EXPECT_FALSE(valid);
		EXPECT_NE(0, from_ring.flags & variant->cause);
		break;
	case NEEDLESS:
		EXPECT_EQ(0, from_ring.flags & UMMUNOTIFY_CAUSE_MASK & ~CLEARED);
		break;
	case QUIET:
		EXPECT_TRUE(valid);
		EXPECT_EQ(0, from_classic.hint_end);
		EXPECT_EQ(variant->cause, from_asking.flags & UMMUNOTIFY_CAUSE_MASK);
		break;
	}
}

/*
 * Two mappings of a hugetlb file share the page table of each aligned GiB. mprotect() unshares it,
 * and so drops pinned pages from one mapping while the kernel speaks only of protection.
 */
TEST(mprotect_of_a_whole_gibibyte_is_reported)
{
	const size_t gibibyte = 1UL << 30;
	char *start = reserve(3 * gibibyte), *page;
	struct client client;

	start += -address(start) % gibibyte;
	page = start + gibibyte / 2;
	*page = 1;
	open_ring(&client, 4);
	add_watch(&client, page, PAGE, 1, 0);
	protect(start + HUGE_PAGE, gibibyte);
	EXPECT_TRUE(has_no_event(&client));
	protect(start, gibibyte);
	EXPECT_TRUE(only_event_is(&client, 1, HINT | CLEARED, page, PAGE));
}

TEST_HARNESS_MAIN
