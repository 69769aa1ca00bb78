// SPDX-License-Identifier: GPL-2.0
/* Fails each allocation and user copy in turn. */
#include "lib/fixture.h"

#define DEBUGFS "/sys/kernel/debug/"

static int fail_nth_file;

static void prepare(struct client *client, char *page)
{
	write_file(DEBUGFS "failslab/ignore-gfp-wait", "N");
	write_file(DEBUGFS "failslab/verbose", "0");
	write_file(DEBUGFS "fail_page_alloc/ignore-gfp-wait", "N");
	write_file(DEBUGFS "fail_page_alloc/ignore-gfp-highmem", "N");
	write_file(DEBUGFS "fail_page_alloc/min-order", "0");
	write_file(DEBUGFS "fail_page_alloc/verbose", "0");
	write_file(DEBUGFS "fail_usercopy/verbose", "0");
	fail_nth_file = open("/proc/thread-self/fail-nth", O_RDWR);
	must(fail_nth_file >= 0);
	open_ring(client, 4);
	add_watch(client, page, PAGE, 1000, 0);
}

CLIENT_FIXTURE(fault, {
	if (!exists("/proc/self/fail-nth"))
		SKIP(return, "this kernel has no fault injection");
	prepare(CLIENT, AT(0));
})

static void fail_nth(int nth)
{
	char text[16];

	must(pwrite(fail_nth_file, text, snprintf(text, sizeof(text), "%d", nth), 0) > 0);
}

/* Stops injecting, and says whether the call got as far as the failure. */
static bool injected(void)
{
	char text[16] = "";
	/* With one step to go, this read is what fails. */
	bool reached = pread(fail_nth_file, text, sizeof(text) - 1, 0) > 0 && !atoi(text);

	while (pwrite(fail_nth_file, "0", 1, 0) < 0)
		;
	return reached;
}

/* One call, with its `nth` step failing. Returns its errno. */
typedef int attempt_fn(int nth, bool *reached, char *page);

static int attempt_open(int nth, bool *reached, __attribute__((unused)) char *page)
{
	int fd, error;

	fail_nth(nth);
	fd = open(DEVICE, O_RDONLY);
	error = error_of(fd);
	*reached = injected();
	close(fd);
	return error;
}

/* A file's first use makes its counter page, and joins it to the notifier. */
static int attempt_first_mapping(int nth, bool *reached, char *page)
{
	struct client client = { .fd = open(DEVICE, O_RDONLY | O_NONBLOCK) };
	int error;

	fail_nth(nth);
	client.counter = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, client.fd, 0);
	error = client.counter == MAP_FAILED ? errno : 0;
	*reached = injected();
	must(!add_region(&client, page + PAGE, PAGE, 1));
	discard(page + PAGE, PAGE);
	must(fdinfo(&client, "pending") == 1 && (error || !munmap(client.counter, PAGE)));
	close(client.fd);
	return error;
}

static int attempt_setup(int nth, bool *reached, __attribute__((unused)) char *page)
{
	struct ummunotify_setup setup = { .size = sizeof(setup), .ring_slots = 256 };
	int fd = open(DEVICE, O_RDWR), error;

	fail_nth(nth);
	error = error_of(ioctl(fd, UMMUNOTIFY_SETUP, &setup));
	*reached = injected();
	must(error_of(ioctl(fd, UMMUNOTIFY_SETUP, &setup)) == (error ? 0 : EBUSY));
	close(fd);
	return error;
}

static int attempt_register(int nth, bool *reached, char *page)
{
	struct client client;
	int error;

	open_classic(&client);
	fail_nth(nth);
	error = add_region(&client, page, PAGE, 1);
	*reached = injected();
	must(fdinfo(&client, "watches") == !error);
	close_client(&client);
	return error;
}

/* The first batch of a file also grows the status table. */
static int attempt_watch(int nth, bool *reached, char *page)
{
	struct ummunotify_watch *entries = page_entries(page, 20, 0);
	struct client client;
	__u32 done, made;
	int error;

	open_ring(&client, 4);
	fail_nth(nth);
	error = watch_batch(&client, entries, 20, &done);
	*reached = injected();
	made = fdinfo(&client, "watches");
	/* The copy that failed may be that of `done` itself. */
	must(made == done || error == EFAULT);
	must(!watch_batch(&client, entries + made, 20 - made, NULL));
	for (int i = 0; i < 20; i++)
		must(entries[i].status_index < 20 && is_valid(&client, &entries[i]));
	close_client(&client);
	free(entries);
	return error;
}

static int attempt_seal(int nth, bool *reached, __attribute__((unused)) char *page)
{
	char *pages = map_pages(130);
	struct client client;
	int error;

	open_ring(&client, 4);
	add_watch(&client, pages, 130 * PAGE, 1, 0);
	fail_nth(nth);
	error = seal(&client, 1, 0);
	*reached = injected();
	must(seal(&client, 1, 0) == (error ? 0 : EEXIST));
	close_client(&client);
	return error;
}

static int attempt_async(int nth, bool *reached, __attribute__((unused)) char *page)
{
	int fd = open(DEVICE, O_RDONLY), error;

	fail_nth(nth);
	error = error_of(fcntl(fd, F_SETFL, O_ASYNC));
	*reached = injected();
	close(fd);
	return error;
}

/* Returns how many of the failures surfaced as ENOMEM. */
static int fail_each_step(attempt_fn *attempt, struct client *bystander, char *page)
{
	bool reached = true;
	int refusals = 0;

	for (int nth = 1; reached; nth++) {
		int error = attempt(nth, &reached, page);

		/* The allocator may have taken a step of its own, as for a new slab, and coped. */
		if (reached && !error) {
			discard(page, PAGE);
			must(only_event_is(bystander, 1000, HINT | CLEARED, page, PAGE));
			error = attempt(nth, &reached, page);
		}
		must(!error || (reached && (error == ENOMEM || error == EFAULT)));
		refusals += error == ENOMEM;
		discard(page, PAGE);
		must(only_event_is(bystander, 1000, HINT | CLEARED, page, PAGE));
	}
	return refusals;
}

#define FAIL_EACH_STEP(call, allocations) \
	TEST_F_TIMEOUT(fault, in_##call, 900) \
	{ EXPECT_LE(allocations, fail_each_step(attempt_##call, CLIENT, AT(0))); }

FAIL_EACH_STEP(open, 2)
FAIL_EACH_STEP(first_mapping, 4)
FAIL_EACH_STEP(setup, 6)
FAIL_EACH_STEP(register, 1)
FAIL_EACH_STEP(watch, 22)
FAIL_EACH_STEP(seal, 4)
FAIL_EACH_STEP(async, 1)

static void fail_all(const char *probability)
{
	static const char *const kinds[] = { "failslab", "fail_page_alloc" };
	char path[80];

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		snprintf(path, sizeof(path), DEBUGFS "%s/task-filter", kinds[i]);
		write_file(path, "Y");
		snprintf(path, sizeof(path), DEBUGFS "%s/times", kinds[i]);
		write_file(path, "-1");
		snprintf(path, sizeof(path), DEBUGFS "%s/probability", kinds[i]);
		write_file(path, probability);
	}
}

TEST_F(fault, invalidations_are_recorded_with_all_allocations_failing)
{
	int doomed = open("/proc/self/make-it-fail", O_WRONLY), control;
	struct ummunotify_watch *watches = watch_pages(CLIENT, AT(1), 7);

	fail_all("100");
	/* Faults in, while that still can be done, the code that the calls below run. */
	discard(AT(0), 0);
	ASSERT_EQ(EINVAL, add_region(CLIENT, AT(0), PAGE, 1));
	ASSERT_EQ(1, write(doomed, "1", 1));
	control = add_region(CLIENT, AT(0), PAGE, 2000);
	discard(AT(1), 7 * PAGE);
	ASSERT_EQ(1, write(doomed, "0", 1));
	fail_all("0");

	EXPECT_EQ(ENOMEM, control);
	EXPECT_FALSE(is_valid(CLIENT, &watches[6]));
	EXPECT_TRUE(each_cookie_once(CLIENT, 7));
}

TEST_HARNESS_MAIN
