// SPDX-License-Identifier: GPL-2.0
/* The interface of 2009, and the habits of the clients that were written for it. */
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "lib/fixture.h"

CLIENT_FIXTURE(classic, open_classic(CLIENT))

static int exchange(int fd)
{
	__u32 features = 0xdeadbeef;
	int error = error_of(ioctl(fd, UMMUNOTIFY_EXCHANGE_FEATURES, &features));

	must(error || !features);
	return error;
}

static bool reads_last(struct client *client, __u64 value)
{
	struct ummunotify_event events[2], last = {
		.type = UMMUNOTIFY_EVENT_TYPE_LAST,
		.user_cookie_counter = value,
	};

	return read(client->fd, events, sizeof(events)) == sizeof(last) &&
	       !memcmp(events, &last, sizeof(last));
}

TEST(device_is_open_to_all)
{
	struct stat node;

	ASSERT_EQ(0, stat(DEVICE, &node));
	EXPECT_EQ(S_IFCHR | 0666, node.st_mode);
}

TEST_F(classic, features_are_exchanged_once)
{
	EXPECT_EQ(0, exchange(FD));
	EXPECT_EQ(EINVAL, exchange(FD));
}

TEST_F(classic, features_are_not_exchanged_after_use)
{
	struct client reader;

	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	EXPECT_EQ(EINVAL, exchange(FD));
	open_classic(&reader);
	ASSERT_TRUE(has_no_event(&reader));
	EXPECT_EQ(EINVAL, exchange(reader.fd));
}

TEST_F(classic, flags_and_reserved_are_ignored)
{
	struct ummunotify_register_ioctl region = { address(AT(0)), address(AT(1)), ~0ULL, ~0U,
						    ~0U };

	ASSERT_EQ(0, ioctl(FD, UMMUNOTIFY_REGISTER_REGION, &region));
	discard(AT(0), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, ~0ULL, HINT, AT(0), PAGE));
}

TEST_F(classic, cookies_are_unique)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	EXPECT_EQ(EINVAL, add_region(CLIENT, AT(1), PAGE, 1));
	EXPECT_EQ(EINVAL, remove_region(CLIENT, 2));
	discard(AT(0), 2 * PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(0), PAGE));
	EXPECT_EQ(0, remove_region(CLIENT, 1));
	EXPECT_EQ(EINVAL, remove_region(CLIENT, 1));
	EXPECT_EQ(0, add_region(CLIENT, AT(1), PAGE, 1));
}

TEST_F(classic, hint_is_the_invalidation_clipped_to_the_region)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(1) + 100, 4 * PAGE, 1));
	discard(AT(0), 3 * PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(1) + 100, 2 * PAGE - 100));
	discard(AT(5), 3 * PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(5), 100));
}

TEST_F(classic, edges_are_exact)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(1), PAGE, 1));
	discard(AT(0), PAGE);
	discard(AT(2), PAGE);
	EXPECT_EQ(0, counter(CLIENT));
	ASSERT_EQ(0, add_region(CLIENT, AT(3), PAGE + 1, 2));
	ASSERT_EQ(0, add_region(CLIENT, AT(7) - 1, PAGE, 3));
	discard(AT(4), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 2, HINT, AT(4), 1));
	discard(AT(6), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 3, HINT, AT(7) - 1, 1));
}

TEST_F(classic, invalidation_inside_the_hint_keeps_it)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(0), 8 * PAGE, 1));
	discard(AT(1), 3 * PAGE);
	discard(AT(2), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(1), 3 * PAGE));
}

TEST_F(classic, invalidation_outside_the_hint_gives_the_whole_region)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(0) + 1, 7 * PAGE, 1));
	discard(AT(1), PAGE);
	discard(AT(3), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, 0, AT(0) + 1, 7 * PAGE));
	discard(AT(3), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(3), PAGE));
}

TEST_F(classic, empty_region_covers_its_first_byte)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(1), 0, 1));
	discard(AT(0), PAGE);
	EXPECT_TRUE(has_no_event(CLIENT));
	discard(AT(1), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(1), 1));
}

TEST_F(classic, region_may_be_unmapped_and_outlives_mappings)
{
	ASSERT_EQ(0, munmap(AT(1), PAGE));
	ASSERT_EQ(0, add_region(CLIENT, AT(1), PAGE, 1));
	for (int round = 0; round < 3; round++) {
		ASSERT_EQ(AT(1), mmap(AT(1), PAGE, PROT_READ,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
		EXPECT_TRUE(has_no_event(CLIENT));
		ASSERT_EQ(0, munmap(AT(1), PAGE));
		EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(1), PAGE));
	}
}

TEST_F(classic, one_munmap_adds_one_for_all_overlapping_regions)
{
	for (int cookie = 0; cookie < 6; cookie++)
		ASSERT_EQ(0, add_region(CLIENT, AT(cookie / 2), 4 * PAGE, cookie));
	ASSERT_EQ(0, munmap(AT(2), 2 * PAGE));
	EXPECT_EQ(1, counter(CLIENT));
	EXPECT_TRUE(each_cookie_once(CLIENT, 6));
}

TEST_F(classic, reads_of_one_event_end_in_last)
{
	struct ummunotify_event events[2];

	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	discard(AT(0), PAGE);
	EXPECT_EQ(0, read(FD, events, 31));
	ASSERT_EQ(32, read(FD, events, 63));
	EXPECT_TRUE(event_is(events, 1, HINT, AT(0), PAGE));
	EXPECT_TRUE(reads_last(CLIENT, 1));
	EXPECT_EQ(EAGAIN, error_of(read(FD, events, 32)));
	EXPECT_EQ(0, read(FD, events, 31));
}

TEST_F(classic, readv_may_split_an_event)
{
	struct ummunotify_event events[2];
	struct iovec parts[] = { { events, 20 }, { (char *)events + 20, 44 } };

	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	discard(AT(0), PAGE);
	ASSERT_EQ(64, readv(FD, parts, 2));
	EXPECT_TRUE(event_is(events, 1, HINT, AT(0), PAGE));
	EXPECT_EQ(UMMUNOTIFY_EVENT_TYPE_LAST, events[1].type);
}

TEST_F(classic, unregistering_drops_the_event_but_not_the_last)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	discard(AT(0), PAGE);
	ASSERT_EQ(0, remove_region(CLIENT, 1));
	ASSERT_EQ(0, fcntl(FD, F_SETFL, 0));
	EXPECT_EQ(POLLIN, poll_now(CLIENT));
	EXPECT_TRUE(reads_last(CLIENT, 1));
	discard(AT(0), PAGE);
	EXPECT_EQ(1, counter(CLIENT));
}

TEST_F(classic, unregistering_keeps_other_events)
{
	for (int cookie = 0; cookie < 6; cookie++)
		ASSERT_EQ(0, add_region(CLIENT, AT(cookie * 2 % 7), PAGE, cookie));
	discard(AT(0), 8 * PAGE);
	for (int cookie = 2; cookie < 6; cookie++)
		ASSERT_EQ(0, remove_region(CLIENT, cookie));
	EXPECT_TRUE(each_cookie_once(CLIENT, 2));
}

TEST_F(classic, poll_is_readable_until_last)
{
	struct ummunotify_event event;

	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	EXPECT_EQ(0, poll_now(CLIENT));
	discard(AT(0), PAGE);
	EXPECT_EQ(POLLIN, poll_now(CLIENT));
	ASSERT_EQ(32, read(FD, &event, 32));
	EXPECT_EQ(POLLIN, poll_now(CLIENT));
	ASSERT_TRUE(reads_last(CLIENT, 1));
	EXPECT_EQ(0, poll_now(CLIENT));
}

/* Each acts once the main thread sleeps. */
static void *discard_later(void *page)
{
	wait_until_asleep(getpid());
	discard(page, PAGE);
	return NULL;
}

static void *interrupt_later(void *thread)
{
	wait_until_asleep(getpid());
	pthread_kill(*(pthread_t *)thread, SIGUSR1);
	return NULL;
}

static int signals;

static void count_signal(int number)
{
	signals += number > 0;
}

TEST_F(classic, invalidation_wakes_a_blocked_read)
{
	struct ummunotify_event event;
	pthread_t thread;

	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	ASSERT_EQ(0, fcntl(FD, F_SETFL, 0));
	ASSERT_EQ(0, pthread_create(&thread, NULL, discard_later, AT(0)));
	ASSERT_EQ(32, read(FD, &event, 32));
	EXPECT_TRUE(event_is(&event, 1, HINT, AT(0), PAGE));
	pthread_join(thread, NULL);
}

TEST_F(classic, invalidation_wakes_epoll)
{
	struct epoll_event ready = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);
	pthread_t thread;

	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	ASSERT_EQ(0, epoll_ctl(epoll, EPOLL_CTL_ADD, FD, &ready));
	ASSERT_EQ(0, pthread_create(&thread, NULL, discard_later, AT(0)));
	EXPECT_EQ(1, epoll_wait(epoll, &ready, 1, -1));
	pthread_join(thread, NULL);
}

TEST_F(classic, signal_interrupts_a_blocked_read)
{
	struct sigaction action = { .sa_handler = count_signal };
	pthread_t thread, me = pthread_self();
	struct ummunotify_event event;

	ASSERT_EQ(0, sigaction(SIGUSR1, &action, NULL));
	ASSERT_EQ(0, fcntl(FD, F_SETFL, 0));
	ASSERT_EQ(0, pthread_create(&thread, NULL, interrupt_later, &me));
	EXPECT_EQ(EINTR, error_of(read(FD, &event, 32)));
	pthread_join(thread, NULL);
}

TEST_F(classic, o_async_sends_sigio)
{
	signal(SIGIO, count_signal);
	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	ASSERT_EQ(0, fcntl(FD, F_SETOWN, getpid()));
	ASSERT_EQ(0, fcntl(FD, F_SETFL, O_ASYNC | O_NONBLOCK));
	discard(AT(0), PAGE);
	EXPECT_EQ(1, __atomic_load_n(&signals, __ATOMIC_SEQ_CST));
	ASSERT_FALSE(has_no_event(CLIENT));
	ASSERT_EQ(0, fcntl(FD, F_SETFL, O_NONBLOCK));
	discard(AT(0), PAGE);
	EXPECT_EQ(1, __atomic_load_n(&signals, __ATOMIC_SEQ_CST));
}

TEST_F(classic, fork_child_sees_the_counter_and_a_lone_last)
{
	pid_t child;

	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	ASSERT_EQ(0, fcntl(FD, F_SETFL, 0));
	discard(AT(0), PAGE);
	child = fork();
	if (!child)
		_exit(!(counter(CLIENT) == 1 && reads_last(CLIENT, 1) && reads_last(CLIENT, 1)));
	EXPECT_EQ(0, wait_for(child));
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(0), PAGE));
}

TEST_F(classic, reversed_and_wrapping_ranges_are_refused)
{
	struct ummunotify_register_ioctl reversed = { .start = 2 * PAGE, .end = PAGE };
	struct ummunotify_register_ioctl wrapping = { .start = ~0ULL, .end = ~0ULL };
	struct ummunotify_register_ioctl to_the_top = { .start = address(AT(0)), .end = ~0ULL };
	struct ummunotify_event event;

	EXPECT_EQ(EINVAL, error_of(ioctl(FD, UMMUNOTIFY_REGISTER_REGION, &reversed)));
	EXPECT_EQ(EINVAL, error_of(ioctl(FD, UMMUNOTIFY_REGISTER_REGION, &wrapping)));
	ASSERT_EQ(0, ioctl(FD, UMMUNOTIFY_REGISTER_REGION, &to_the_top));
	discard(AT(0), PAGE);
	EXPECT_EQ(1, read_events(CLIENT, &event, 1));
	EXPECT_EQ(address(AT(0)), event.hint_start);
}

TEST_F(classic, wild_pointers_and_unknown_calls_lose_nothing)
{
	void *wild[] = { NULL, AT(8), AT(8) - 2, (void *)-PAGE };

	for (size_t i = 0; i < ARRAY_SIZE(wild); i++)
		EXPECT_EQ(EFAULT, error_of(ioctl(FD, UMMUNOTIFY_EXCHANGE_FEATURES, wild[i])));
	EXPECT_EQ(0, exchange(FD));
	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	discard(AT(0), PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(wild); i++) {
		EXPECT_EQ(EFAULT, error_of(ioctl(FD, UMMUNOTIFY_REGISTER_REGION, wild[i])));
		EXPECT_EQ(EFAULT, error_of(ioctl(FD, UMMUNOTIFY_UNREGISTER_REGION, wild[i])));
		EXPECT_EQ(EFAULT, error_of(read(FD, wild[i], 32)));
	}
	EXPECT_EQ(ENOTTY, error_of(ioctl(FD, _IO(UMMUNOTIFY_MAGIC, 99), AT(1))));
	EXPECT_EQ(ENOTTY, error_of(ioctl(FD, _IO(UMMUNOTIFY_MAGIC, 2), AT(1))));
	EXPECT_EQ(ESPIPE, error_of(lseek(FD, 0, SEEK_SET)));
	EXPECT_EQ(1, counter(CLIENT));
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT, AT(0), PAGE));
}

TEST_F(classic, faulting_on_last_keeps_it_owed)
{
	ASSERT_EQ(0, add_region(CLIENT, AT(0), PAGE, 1));
	discard(AT(0), PAGE);
	EXPECT_EQ(32, read(FD, AT(8) - 32, 64));
	EXPECT_TRUE(reads_last(CLIENT, 1));
}

TEST_HARNESS_MAIN
