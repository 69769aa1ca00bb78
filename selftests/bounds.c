// SPDX-License-Identifier: GPL-2.0
/*
 * What one user's watches can cost others. Each test counts visits, steps, bytes or instructions,
 * and none measures time.
 */
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "lib/clock.h"
#include "lib/fixture.h"
#include "lib/module.h"
#include "lib/threads.h"

/* The most watches that the module visits in one hold of its lock. */
#define STEP 16

/* Adds `count` watches, each of all `pages` pages. */
static struct ummunotify_watch *crowd(struct client *client, char *start, size_t pages,
				      size_t count)
{
	struct ummunotify_watch *entries = page_entries(start, count, 0);

	for (size_t i = 0; i < count; i++)
		entries[i].end = entries[i].start + pages * PAGE;
	must(!watch_batch(client, entries, count, NULL));
	return entries;
}

static bool all_invalid(struct client *client, struct ummunotify_watch *watches, size_t count)
{
	while (count--) {
		if (is_valid(client, &watches[count]))
			return false;
	}
	return true;
}

static void set_policy(int policy)
{
	struct sched_param priority = { policy == SCHED_FIFO };

	must(!sched_setscheduler(0, policy, &priority));
}

CLIENT_FIXTURE(bound, open_ring(CLIENT, 16))

TEST_F(bound, long_walk_goes_in_steps_and_moves_each_counter_once)
{
	const size_t count = 2000;
	struct ummunotify_watch *watches = crowd(CLIENT, AT(0), 2, count);
	struct client classic;

	open_classic(&classic);
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, add_region(&classic, AT(0), 2 * PAGE, i));
	ASSERT_EQ(0, munmap(AT(0), PAGE));
	EXPECT_TRUE(all_invalid(CLIENT, watches, count));
	EXPECT_EQ(1, counter(&classic));
	EXPECT_EQ(1, counter(CLIENT));
	EXPECT_LE(fdinfo(CLIENT, "visits") + fdinfo(&classic, "visits"),
		  STEP * fdinfo(CLIENT, "steps"));
	EXPECT_TRUE(each_cookie_once(&classic, count));
}

TEST_F_TIMEOUT(bound, unread_watch_is_not_visited_for_each_page, 600)
{
	const size_t count = 4000, pages = 256;
	struct ummunotify_event *events = calloc(2 * count, sizeof(*events));
	char *start = map_pages(2 * pages);
	size_t whole = 0;

	crowd(CLIENT, start, 2 * pages, count);
	for (size_t page = 0; page < pages; page++)
		discard(start + page * PAGE, PAGE);
	EXPECT_GE((long long)(12 * count + 2 * STEP * pages), fdinfo(CLIENT, "visits"));

	for (size_t left = take_events(CLIENT, events, 2 * count); left--;)
		whole += events[left].hint_end - events[left].hint_start == 2 * pages * PAGE;
	EXPECT_EQ(count - STEP, whole);
	/* Reading has armed them again. */
	discard(start, PAGE);
	ASSERT_EQ(count, take_events(CLIENT, events, 2 * count));
	EXPECT_EQ(address(start) + PAGE, events[count - 1].hint_end);
}

TEST_F(bound, change_of_protection_visits_only_the_files_that_ask)
{
	struct client asking;

	if (query(CLIENT).features & UMMUNOTIFY_FEATURE_PROTECTION_CLEARS)
		SKIP(return, "on this kernel a change of protection invalidates every watch");
	open_extended(&asking, 4, UMMUNOTIFY_SETUP_PROTECTION);
	crowd(CLIENT, AT(0), 1, 100);
	add_watch(&asking, AT(0), PAGE, 1, 0);
	ASSERT_EQ(0, mprotect(AT(0), PAGE, PROT_READ));
	EXPECT_EQ(0, fdinfo(CLIENT, "visits"));
	EXPECT_TRUE(only_event_is(&asking, 1, HINT | PROTECTION, AT(0), PAGE));
}

/* The steps are counted for each notifier, so files that share the count share the notifier. */
TEST_F(bound, files_of_a_process_share_one_notifier)
{
	struct client idle;

	open_ring(&idle, 0);
	add_watch(&idle, AT(1), PAGE, 1, 0);
	add_watch(CLIENT, AT(0), PAGE, 1, 0);
	discard(AT(0), PAGE);
	EXPECT_LT(0, fdinfo(CLIENT, "steps"));
	EXPECT_EQ(fdinfo(CLIENT, "steps"), fdinfo(&idle, "steps"));
	EXPECT_EQ(0, fdinfo(&idle, "visits"));
	close_client(CLIENT);
	discard(AT(1), PAGE);
	EXPECT_TRUE(only_event_is(&idle, 1, HINT | CLEARED, AT(1), PAGE));
}

static void *read_one_event(void *client)
{
	struct ummunotify_event event;

	must(read(((struct client *)client)->fd, &event, sizeof(event)) == sizeof(event));
	return NULL;
}

/* The module wakes one reader, however many sleep, and relies on it to wake the next. */
TEST_F_TIMEOUT(bound, each_sleeping_reader_gets_its_event, 60)
{
	pthread_t readers[FIXTURE_PAGES];
	struct timespec deadline = {};
	struct client classic;

	open_classic(&classic);
	ASSERT_EQ(0, fcntl(classic.fd, F_SETFL, 0));
	for (int i = 0; i < FIXTURE_PAGES; i++) {
		ASSERT_EQ(0, add_region(&classic, AT(i), PAGE, i));
		ASSERT_EQ(0, pthread_create(&readers[i], NULL, read_one_event, &classic));
	}
	/* Each runs until it sleeps, since none of them can be woken yet. */
	for (pid_t id = getpid() + 1, found = 0; found < FIXTURE_PAGES; id++) {
		if (!syscall(SYS_tgkill, getpid(), id, 0) && ++found)
			wait_until_asleep(id);
	}
	discard(AT(0), FIXTURE_PAGES * PAGE);
	deadline.tv_sec = time(NULL) + 20;
	for (int i = 0; i < FIXTURE_PAGES; i++)
		ASSERT_EQ(0, pthread_timedjoin_np(readers[i], NULL, &deadline));
}

/* `open` runs under the lock of all misc devices, so it must not need the caller's mappings. */
TEST(open_attaches_nothing)
{
	char *page = map_pages(1);
	struct client used, unused = { .fd = open(DEVICE, O_RDWR | O_NONBLOCK) };
	struct ummunotify_event event;

	open_ring(&used, 4);
	add_watch(&used, page, PAGE, 1, 0);
	discard(page, PAGE);
	EXPECT_EQ(EAGAIN, error_of(read(unused.fd, &event, sizeof(event))));
	EXPECT_EQ(0, poll_now(&unused));
	EXPECT_EQ(0, fdinfo(&unused, "memory"));
	EXPECT_EQ(0, fdinfo(&unused, "steps"));
	ASSERT_EQ(0, add_region(&unused, page, PAGE, 1));
	EXPECT_EQ(fdinfo(&used, "steps"), fdinfo(&unused, "steps"));
}

TEST(unused_file_shows_that_its_owner_died)
{
	struct client orphan = { .fd = dup(0) };
	pid_t child;

	close(orphan.fd);
	child = syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
	if (!child)
		_exit(open(DEVICE, O_RDONLY) != orphan.fd);
	ASSERT_EQ(0, wait_for(child));
	EXPECT_EQ(POLLIN | POLLHUP, poll_now(&orphan));
	EXPECT_EQ(1, fdinfo(&orphan, "dead"));
}

struct churn {
	struct client *client;
	char *page;
	bool stop;
	long rounds;
};

static void *watch_and_unwatch(void *argument)
{
	struct churn *churn = argument;

	while (!load(churn->stop)) {
		add_watch(churn->client, churn->page, PAGE, -1ULL, 0);
		remove_watch(churn->client, -1ULL);
		store(churn->rounds, churn->rounds + 1);
	}
	return NULL;
}

static void *discard_until_stopped(void *argument)
{
	struct churn *churn = argument;

	while (!load(churn->stop))
		discard(churn->page, PAGE);
	return NULL;
}

TEST_F_TIMEOUT(bound, walk_misses_nothing_while_others_come_and_go, 600)
{
	const size_t count = 1000 + many(4000);
	struct churn churn = { CLIENT, AT(1), false, 0 };
	__u64 *cookies = calloc(count, sizeof(*cookies));
	pthread_t threads[2];

	for (size_t i = 0; i < count; i++)
		cookies[i] = i;
	ASSERT_EQ(0, pthread_create(&threads[0], NULL, watch_and_unwatch, &churn));
	ASSERT_EQ(0, pthread_create(&threads[1], NULL, discard_until_stopped, &churn));
	for (int round = 0; round < 5 || !load(churn.rounds); round++) {
		struct ummunotify_watch *watches = crowd(CLIENT, AT(0), 1, count);

		discard(AT(0), 2 * PAGE);
		ASSERT_TRUE(all_invalid(CLIENT, watches, count));
		ASSERT_EQ(0, unwatch_batch(CLIENT, cookies, count, NULL));
		free(watches);
	}
	store(churn.stop, true);
	EXPECT_EQ(0, pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL));
}

/*
 * process_mrelease() reaps as the OOM reaper does, and may not sleep. The owner cannot exit first,
 * because its CPU is ours. A pipe keeps the page of its last status word.
 */
TEST_F_TIMEOUT(bound, reaper_finishes_a_long_walk, 600)
{
	const size_t count = 2000;
	int words[2], process;
	__u64 token, word;
	pid_t child;

	if (error_of(syscall(SYS_process_mrelease, -1, 0)) != EBADF)
		SKIP(return, "this kernel has no process_mrelease()");
	ASSERT_EQ(0, pipe(words));
	run_on_cpu(0);
	child = fork();
	if (!child) {
		struct ummunotify_watch *last;
		struct iovec status;

		open_ring(CLIENT, 4);
		last = crowd(CLIENT, map_pages(2), 2, count) + count - 1;
		status = (struct iovec){ &CLIENT->status[last->status_index], sizeof(word) };
		must(write(words[1], &last->token, 8) == 8);
		must(vmsplice(words[1], &status, 1, 0) > 0);
		raise(SIGSTOP);
	}
	ASSERT_EQ(child, waitpid(child, NULL, WUNTRACED));
	process = syscall(SYS_pidfd_open, child, 0);
	set_policy(SCHED_FIFO);
	ASSERT_EQ(8, read(words[0], &token, 8));
	ASSERT_EQ(0, kill(child, SIGKILL));
	ASSERT_EQ(0, error_of(syscall(SYS_process_mrelease, process, 0)));
	ASSERT_EQ(8, read(words[0], &word, 8));
	EXPECT_NE(token, word);
	EXPECT_EQ(128 + SIGKILL, wait_for(child));
}

FIXTURE(quota) {};
FIXTURE_SETUP(quota) {}

FIXTURE_TEARDOWN_PARENT(quota)
{
	reload_module("");
}

static void *close_when_idle(void *client)
{
	set_policy(SCHED_IDLE);
	close_client(client);
	return NULL;
}

/* A slow `close` gives the quota back only as fast as it frees the watches. */
TEST_F_TIMEOUT(quota, covers_the_watches_that_a_close_has_yet_to_free, 600)
{
	const size_t limit = 100000;
	struct ummunotify_watch *entries = page_entries(NULL, limit, 1);
	struct client closing, filling;
	long long before, most = 0;
	pthread_t closer;
	__u32 done;

	if (allocator_is_debugged())
		SKIP(return, "a debugging allocator holds freed memory back");
	reload_module("max_user_watches=100000");
	run_on_cpu(0);
	open_ring(&closing, 0);
	open_ring(&filling, 0);
	before = kernel_bytes();
	ASSERT_EQ(0, watch_batch(&closing, entries, limit, NULL));
	ASSERT_EQ(0, pthread_create(&closer, NULL, close_when_idle, &closing));
	set_policy(SCHED_FIFO);
	for (size_t added = 0; added < limit; added += done) {
		long long held;

		/* The closer runs only during this sleep. */
		usleep(1000);
		watch_batch(&filling, entries + added, limit - added, &done);
		held = done ? kernel_bytes() - before : 0;
		most = held > most ? held : most;
	}
	EXPECT_GT(limit * 160, most);
	EXPECT_EQ(0, pthread_join(closer, NULL));
}

FIXTURE(counted) { struct client client; char *pages; };
FIXTURE_TEARDOWN(counted) {}

/* For a guest that was started with --count, in which a nanosecond is an instruction. */
FIXTURE_SETUP(counted)
{
	if (!setting("UMMUNOTIFY_COUNTING", 0))
		SKIP(return, "the clock does not count instructions");
	self->pages = map_pages(FIXTURE_PAGES);
	open_ring(CLIENT, 16);
}

static void *discard_a_page(void *page)
{
	discard(page, PAGE);
	return NULL;
}

/* A real-time process wakes every 0.1 ms, and notes how late that was at worst. */
static pid_t start_measuring_delay(int64_t *worst)
{
	pid_t child = fork();

	if (child)
		return child;
	set_policy(SCHED_FIFO);
	for (;;) {
		int64_t delay = -nanoseconds() - 100000;

		usleep(100);
		delay += nanoseconds();
		*worst = delay > *worst ? delay : *worst;
	}
}

TEST_F_TIMEOUT(counted, preemption_is_never_off_for_long, 900)
{
	int64_t *worst = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			      -1, 0);
	pthread_t threads[16];
	struct client client;
	pid_t measurer;

	measurer = start_measuring_delay(worst);
	open_ring(&client, 16);
	crowd(&client, AT(0), FIXTURE_PAGES, 100000);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, discard_a_page, AT(i % 4)));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	close_client(&client);
	TH_LOG("the longest wait for the CPU was %lld instructions", (long long)*worst);
	EXPECT_LT(0, *worst);
	EXPECT_GT(2000000, *worst);
	kill(measurer, SIGKILL);
}

static int64_t unrelated_unmaps(void)
{
	int64_t least = INT64_MAX;

	for (int round = 0; round < 20; round++) {
		char *pages = map_pages(4);
		int64_t began = nanoseconds(), took;

		must(!munmap(pages, 4 * PAGE));
		took = nanoseconds() - began;
		least = took < least ? took : least;
	}
	return least;
}

static void open_idle_files(int count, char *page)
{
	while (count--)
		must(!add_region(&(struct client){ .fd = open(DEVICE, O_RDONLY) }, page, PAGE, 1));
}

TEST_F(counted, idle_files_cost_an_unmap_nothing)
{
	int64_t one, more;

	add_watch(CLIENT, AT(0), PAGE, 1, 0);
	one = unrelated_unmaps();
	open_idle_files(63, AT(0));
	more = unrelated_unmaps();
	TH_LOG("%lld instructions with one file, %lld with 64", (long long)one, (long long)more);
	EXPECT_GE(one * 12, more * 10);
}

TEST_F_TIMEOUT(counted, process_with_many_files_dies_quickly, 600)
{
	int64_t took;
	pid_t child;

	child = fork();
	if (!child) {
		must(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 8192, 8192 }));
		become_user(NOBODY);
		open_idle_files(4096, AT(0));
		raise(SIGSTOP);
	}
	ASSERT_EQ(child, waitpid(child, NULL, WUNTRACED));
	took = -nanoseconds();
	kill(child, SIGKILL);
	ASSERT_EQ(128 + SIGKILL, wait_for(child));
	took += nanoseconds();
	TH_LOG("it took %lld instructions, or nanoseconds of waiting", (long long)took);
	EXPECT_GT(SECOND, took);
}

TEST_HARNESS_MAIN
