// SPDX-License-Identifier: GPL-2.0
/* Races that matter, each aimed at on purpose. stress.c looks for the others. */
#include <signal.h>
#include <sys/syscall.h>

#include "lib/fixture.h"
#include "lib/pin.h"
#include "lib/threads.h"

struct job {
	pthread_t thread;
	char *start;
	size_t pages;
	/* How many calls have returned, and whether to make more. */
	size_t returned;
	bool stop;
};

static void *discard_all(void *argument)
{
	struct job *job = argument;

	discard(job->start, job->pages * PAGE);
	store(job->returned, 1);
	return NULL;
}

static void *discard_each(void *argument)
{
	struct job *job = argument;

	for (size_t page = 0; page < job->pages; page++) {
		discard(job->start + page * PAGE, PAGE);
		store(job->returned, page + 1);
	}
	return NULL;
}

static void *remap_until_stopped(void *argument)
{
	struct job *job = argument;

	while (!load(job->stop))
		must(mmap(job->start, job->pages * PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == job->start);
	return NULL;
}

/* On a CPU other than the caller's, so that the two really overlap. */
static void start(struct job *job, void *(*work)(void *))
{
	pthread_attr_t attributes;
	cpu_set_t cpus;

	run_on_cpu(0);
	CPU_ZERO(&cpus);
	CPU_SET(1, &cpus);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	must(!pthread_create(&job->thread, &attributes, work, job));
}

CLIENT_FIXTURE(race, open_ring(CLIENT, 4))

/* Whoever sees a page gone must already find its watch dead. */
TEST_F_TIMEOUT(race, watch_dies_before_the_pages_go, 600)
{
	struct job job = { .start = map_pages(32768), .pages = 32768 };
	struct ummunotify_watch watch = add_watch(CLIENT, job.start, PAGE, 1, 0);
	unsigned char resident = 1;

	start(&job, discard_all);
	while (resident & 1)
		ASSERT_EQ(0, mincore(job.start, PAGE, &resident));
	EXPECT_FALSE(is_valid(CLIENT, &watch));
	pthread_join(job.thread, NULL);
}

/* The watch misses the start of the invalidation, and the pin still gets the old page. */
TEST_F_TIMEOUT(race, watch_and_pin_during_a_discard, 600)
{
	struct job job = { .pages = 32768 };
	int in_the_window = 0;
	struct pins pins;

	open_pins(&pins, 1);
	for (int round = 0; round < 50 && in_the_window < 3; round++) {
		struct ummunotify_watch begun, late;
		char *last;

		job.start = map_pages(job.pages);
		last = job.start + (job.pages - 1) * PAGE;
		begun = add_watch(CLIENT, job.start, PAGE, 2 * round, 0);
		start(&job, discard_all);
		while (is_valid(CLIENT, &begun))
			;
		late = add_watch(CLIENT, last, PAGE, 2 * round + 1, 0);
		ASSERT_EQ(0, pin(&pins, 0, last, PAGE));
		pthread_join(job.thread, NULL);
		if (was_replaced(&pins, 0, last)) {
			in_the_window++;
			ASSERT_FALSE(is_valid(CLIENT, &late));
		}
	}
	EXPECT_LT(0, in_the_window);
}

/* The watch is still valid when its pinned page goes, so a seal would list the next page. */
TEST_F_TIMEOUT(race, seal_during_a_discard, 600)
{
	struct job job = { .start = map_pages(32768), .pages = 32768 };
	char *middle = job.start + job.pages / 2 * PAGE;
	int refused = 0;
	struct pins pins;

	open_pins(&pins, 1);
	for (int round = 0; round < 50 && refused < 3; round++) {
		struct ummunotify_watch begun, late, elsewhere;
		int error;

		for (size_t page = 0; page < job.pages; page++)
			job.start[page * PAGE] = 1;
		begun = add_watch(CLIENT, job.start, PAGE, 3 * round, 0);
		elsewhere = add_watch(CLIENT, AT(0), PAGE, 3 * round + 1, 0);
		start(&job, discard_all);
		while (is_valid(CLIENT, &begun))
			;
		late = add_watch(CLIENT, middle, PAGE, 3 * round + 2, UMMUNOTIFY_WATCH_ONESHOT);
		ASSERT_EQ(0, pin(&pins, 0, middle, PAGE));
		while (!was_replaced(&pins, 0, middle) && !load(job.returned))
			;
		error = seal(CLIENT, late.cookie, UMMUNOTIFY_SEAL_WRITE);
		ASSERT_EQ(0, seal(CLIENT, elsewhere.cookie, UMMUNOTIFY_SEAL_WRITE));
		pthread_join(job.thread, NULL);
		job.returned = 0;
		if (!was_replaced(&pins, 0, middle))
			continue;
		ASSERT_NE(0, recheck(CLIENT, &late));
		ASSERT_FALSE(is_valid(CLIENT, &late));
		ASSERT_TRUE(error == EAGAIN || error == ESTALE);
		refused += error == EAGAIN;
	}
	EXPECT_LT(0, refused);
	add_watch(CLIENT, middle, PAGE, 1000, 0);
	EXPECT_EQ(0, seal(CLIENT, 1000, UMMUNOTIFY_SEAL_WRITE));
}

FIXTURE_VARIANT(reader) { __u32 ring_slots; bool mapped; };
CLIENT_FIXTURE(reader, open_extended(CLIENT, variant->ring_slots, 0))
FIXTURE_VARIANT_ADD(reader, of_the_mapping) { 2, true };
FIXTURE_VARIANT_ADD(reader, of_the_ring_by_read) { 2, false };
FIXTURE_VARIANT_ADD(reader, of_the_backlog) { 0, false };

/* Every page is discarded once, so a lost merge leaves a page that no hint covers. */
TEST_F_TIMEOUT(reader, racing_the_writer_misses_nothing, 600)
{
	enum { PAGES = 20000, PER_WATCH = 50 };
	struct job job = { .start = reserve(PAGES * PAGE), .pages = many(PAGES) };
	static struct ummunotify_watch watches[PAGES / PER_WATCH];
	static struct ummunotify_event events[2 * PAGES];
	static bool covered[PAGES];
	size_t checked = 0;
	__u64 seen = 0;

	if (variant->mapped)
		map_consumer(CLIENT);
	for (size_t i = 0; i < ARRAY_SIZE(watches); i++)
		watches[i] =
			add_watch(CLIENT, job.start + i * PER_WATCH * PAGE, PER_WATCH * PAGE, i, 0);
	start(&job, discard_each);
	while (checked < job.pages) {
		size_t returned = load(job.returned), count = 0;
		__u64 now = counter(CLIENT);

		if (now != seen)
			count = take_events(CLIENT, events, ARRAY_SIZE(events));
		seen = now;
		while (count--) {
			for (__u64 at = events[count].hint_start; at < events[count].hint_end;
			     at += PAGE)
				covered[(at - address(job.start)) / PAGE] = true;
		}
		for (; checked < returned; checked++) {
			ASSERT_TRUE(covered[checked]);
			ASSERT_FALSE(is_valid(CLIENT, &watches[checked / PER_WATCH]));
		}
	}
	pthread_join(job.thread, NULL);
}

TEST_F_TIMEOUT(race, close_against_munmap, 600)
{
	struct job job = { .start = AT(0), .pages = 8 };
	struct ummunotify_watch *watches;
	struct client client;

	start(&job, remap_until_stopped);
	for (int round = 0; round < 10 + (int)many(100); round++) {
		open_ring(&client, 4);
		watches = watch_pages(&client, AT(0), 8);
		while (is_valid(&client, &watches[7]))
			;
		close_client(&client);
		free(watches);
	}
	store(job.stop, true);
	EXPECT_EQ(0, pthread_join(job.thread, NULL));
}

/* The arrays and the file outlive the killed process, which shows how far it got. */
TEST_F_TIMEOUT(race, fatal_signal_stops_a_batch, 600)
{
	const size_t count = many(500000), size = count * sizeof(struct ummunotify_watch);
	struct ummunotify_batch *batch = mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE,
					      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct ummunotify_watch *entries = (void *)((char *)batch + PAGE);
	struct client client = { .fd = FD + 1 };
	pid_t child;

	memcpy(entries, page_entries(NULL, count, 1), size);
	*batch = (struct ummunotify_batch){
		.size = sizeof(*batch),
		.entries = address(entries),
		.entry_size = sizeof(*entries),
		.count = count,
	};
	child = syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
	if (!child) {
		open_ring(&client, 4);
		must(client.fd == FD + 1);
		_exit(ioctl(client.fd, UMMUNOTIFY_WATCH, batch));
	}
	while (!load(entries[100].token))
		;
	ASSERT_EQ(0, kill(child, SIGKILL));
	ASSERT_EQ(128 + SIGKILL, wait_for(child));
	EXPECT_LT(100, batch->done);
	EXPECT_GT(count, batch->done);
	EXPECT_EQ(batch->done, fdinfo(&client, "watches"));
}

TEST_HARNESS_MAIN
