// SPDX-License-Identifier: GPL-2.0
/* What can and cannot be done with the device's mappings. */
#include <signal.h>

#include "lib/fixture.h"

CLIENT_FIXTURE(mapping, open_ring(CLIENT, 256))

#define SETUP (self->client.setup)
#define RW (PROT_READ | PROT_WRITE)

static int try_map(int fd, __u64 offset, __u64 size, int rights, int flags)
{
	return mmap(NULL, size, rights, flags, fd, offset) == MAP_FAILED ? errno : 0;
}

struct area {
	void *start;
	__u64 offset, size;
};

/* The read-only ones come first. */
#define AREAS { \
	{ CLIENT->counter, 0, PAGE }, \
	{ CLIENT->ring, SETUP.ring_offset, SETUP.ring_size }, \
	{ CLIENT->status, SETUP.status_offset, SETUP.status_size }, \
	{ CLIENT->consumer, SETUP.consumer_offset, SETUP.consumer_size }, \
}

TEST_F(mapping, sizes_and_offsets_must_be_exact)
{
	struct area areas[] = AREAS;

	for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
		struct area area = areas[i];

		EXPECT_EQ(0, try_map(FD, area.offset, area.size, PROT_READ, MAP_SHARED));
		EXPECT_EQ(EINVAL, try_map(FD, area.offset, area.size + 1, PROT_READ, MAP_SHARED));
		EXPECT_EQ(EINVAL,
			  try_map(FD, area.offset + PAGE, area.size, PROT_READ, MAP_SHARED));
		EXPECT_EQ(MAP_FAILED,
			  mremap(area.start, area.size, area.size + PAGE, MREMAP_MAYMOVE));
	}
	EXPECT_EQ(EINVAL, try_map(FD, SETUP.ring_offset, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(EINVAL, try_map(FD, 1 << 30, PAGE, PROT_READ, MAP_SHARED));
}

TEST_F(mapping, kernels_words_cannot_be_written)
{
	int memory = open("/proc/self/mem", O_RDWR);
	struct area areas[] = AREAS;

	add_watch(CLIENT, AT(0), PAGE, 1, 0);
	for (size_t i = 0; i < 3; i++) {
		struct area area = areas[i];

		EXPECT_EQ(EACCES, try_map(FD, area.offset, area.size, RW, MAP_SHARED));
		EXPECT_EQ(EACCES, try_map(FD, area.offset, area.size, RW, MAP_PRIVATE));
		EXPECT_EQ(EACCES, error_of(mprotect(area.start, area.size, RW)));
		EXPECT_EQ(EIO, error_of(pwrite(memory, "x", 1, address(area.start))));
	}
}

TEST_F(mapping, consumer_page_must_be_shared)
{
	EXPECT_EQ(EINVAL, try_map(FD, SETUP.consumer_offset, PAGE, RW, MAP_PRIVATE));
}

TEST_F(mapping, only_the_counter_exists_before_setup)
{
	struct area areas[] = AREAS;
	int fd = open(DEVICE, O_RDWR);

	for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
		EXPECT_EQ(i ? ENXIO : 0,
			  try_map(fd, areas[i].offset, areas[i].size, PROT_READ, MAP_SHARED));
}

TEST_F(mapping, only_the_counter_reaches_a_fork_child)
{
	struct area areas[] = AREAS;

	add_watch(CLIENT, AT(0), PAGE, 1, 0);
	for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
		pid_t child = fork();

		if (!child)
			_exit(read_raises(areas[i].start, SIGSEGV));
		EXPECT_EQ(i != 0, wait_for(child));
	}
}

TEST_F(mapping, status_words_beyond_the_table_raise_sigbus)
{
	add_watch(CLIENT, AT(0), PAGE, 1, 0);
	EXPECT_FALSE(read_raises(CLIENT->status, SIGBUS));
	EXPECT_TRUE(read_raises((char *)CLIENT->status + PAGE, SIGBUS));
}

TEST_F(mapping, survives_being_discarded_locked_and_moved)
{
	struct ummunotify_watch watch = add_watch(CLIENT, AT(0), PAGE, 1, 0);
	struct area areas[] = AREAS;
	void *target = reserve(PAGE);

	for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
		ASSERT_FALSE(read_raises(areas[i].start, SIGBUS));
		discard(areas[i].start, areas[i].size);
	}
	CLIENT->consumer =
		mremap(CLIENT->consumer, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target);
	ASSERT_EQ(target, CLIENT->consumer);
	ASSERT_EQ(0, mlockall(MCL_CURRENT));
	ASSERT_EQ(0, munlockall());
	EXPECT_TRUE(is_valid(CLIENT, &watch));
	discard(AT(0), PAGE);
	EXPECT_EQ(0, read_events(CLIENT, NULL, 0));
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, AT(0), PAGE));
}

TEST_F(mapping, may_hold_the_buffers_of_calls)
{
	struct ummunotify_event *event = (void *)((char *)CLIENT->consumer + 64);
	char *beyond = (char *)CLIENT->status + PAGE;

	add_watch(CLIENT, CLIENT->consumer, PAGE, 1, 0);
	discard(CLIENT->consumer, PAGE);
	EXPECT_EQ(EFAULT, error_of(read(FD, CLIENT->ring, 32)));
	EXPECT_EQ(EFAULT, error_of(ioctl(FD, UMMUNOTIFY_UNREGISTER_REGION, beyond)));
	ASSERT_EQ(32, read(FD, event, 32));
	EXPECT_EQ(UMMUNOTIFY_EVENT_TYPE_LAST, event->type);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, CLIENT->consumer, PAGE));
}

TEST_F(mapping, outlives_the_descriptor)
{
	struct ummunotify_watch watch = add_watch(CLIENT, AT(0), PAGE, 1, 0);

	ASSERT_EQ(0, close(FD));
	EXPECT_TRUE(is_valid(CLIENT, &watch));
	discard(AT(0), PAGE);
	EXPECT_FALSE(is_valid(CLIENT, &watch));
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, AT(0), PAGE));
}

TEST_HARNESS_MAIN
