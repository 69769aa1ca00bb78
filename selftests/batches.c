// SPDX-License-Identifier: GPL-2.0
/* WATCH and UNWATCH say how far they got, and leave nothing half made. */
#include "lib/fixture.h"

#define COUNT 40

/* The module works in chunks of 16, so stop at, beside and between their edges. */
FIXTURE_VARIANT(stop) { __u32 at; };
CLIENT_FIXTURE(stop, open_ring(CLIENT, 16))
FIXTURE_VARIANT_ADD(stop, at_0) { 0 };
FIXTURE_VARIANT_ADD(stop, at_5) { 5 };
FIXTURE_VARIANT_ADD(stop, at_16) { 16 };
FIXTURE_VARIANT_ADD(stop, at_31) { 31 };

/* Whether the call fails with `error` at entry `at`, leaving just the watches before that. */
static bool watch_stops(struct client *client, struct ummunotify_watch *entries, __u32 at,
			int error, char *page)
{
	__u32 done;

	must(watch_batch(client, entries, COUNT, &done) == error);
	must(done == at && fdinfo(client, "watches") == at);
	for (__u32 i = 0; i < at; i++)
		must(is_valid(client, &entries[i]));
	discard(page, PAGE);
	return at ? each_cookie_once(client, at) : has_no_event(client);
}

/* Moves an array so that its element `at` is the first at `edge`. */
static void *place(const void *array, size_t size, size_t count, char *edge, __u32 at)
{
	return memcpy(edge - at * size, array, count * size);
}

TEST_F(stop, unknown_flag)
{
	struct ummunotify_watch *entries = page_entries(AT(0), COUNT, 0);

	entries[variant->at].flags = 2;
	EXPECT_TRUE(watch_stops(CLIENT, entries, variant->at, EINVAL, AT(0)));
}

TEST_F(stop, empty_range)
{
	struct ummunotify_watch *entries = page_entries(AT(0), COUNT, 0);

	entries[variant->at].end = entries[variant->at].start;
	EXPECT_TRUE(watch_stops(CLIENT, entries, variant->at, EINVAL, AT(0)));
}

TEST_F(stop, reversed_range)
{
	struct ummunotify_watch *entries = page_entries(AT(0), COUNT, 0);

	entries[variant->at].start = ~0ULL;
	EXPECT_TRUE(watch_stops(CLIENT, entries, variant->at, EINVAL, AT(0)));
}

TEST_F(stop, cookie_in_use)
{
	struct ummunotify_watch *entries = page_entries(AT(0), COUNT, 0);
	__u32 at = variant->at + 1;

	entries[at].cookie = 0;
	/* The earlier fault is the one to report. */
	entries[at + 1].flags = 2;
	EXPECT_TRUE(watch_stops(CLIENT, entries, at, EEXIST, AT(0)));
	EXPECT_FALSE(is_valid(CLIENT, &entries[at]));
}

TEST_F(stop, unreadable_entry)
{
	struct ummunotify_watch *entries = page_entries(AT(0), COUNT, 0);

	entries = place(entries, sizeof(*entries), variant->at, AT(8), variant->at);
	EXPECT_TRUE(watch_stops(CLIENT, entries, variant->at, EFAULT, AT(0)));
}

TEST_F(stop, unwritable_entry)
{
	struct ummunotify_watch *entries = page_entries(AT(0), COUNT, 0);

	entries = place(entries, sizeof(*entries), COUNT, AT(7), variant->at);
	ASSERT_EQ(0, mprotect(AT(7), PAGE, PROT_READ));
	EXPECT_TRUE(watch_stops(CLIENT, entries, variant->at, EFAULT, AT(0)));
}

static void watch_all(struct client *client, char *page, __u64 *cookies)
{
	must(!watch_batch(client, page_entries(page, COUNT, 0), COUNT, NULL));
	for (int i = 0; i < COUNT; i++)
		cookies[i] = COUNT - 1 - i;
}

TEST_F(stop, unknown_cookie)
{
	__u64 cookies[COUNT];
	__u32 done;

	watch_all(CLIENT, AT(0), cookies);
	cookies[variant->at] = COUNT;
	EXPECT_EQ(ENOENT, unwatch_batch(CLIENT, cookies, COUNT, &done));
	EXPECT_EQ(variant->at, done);
	discard(AT(0), PAGE);
	EXPECT_TRUE(each_cookie_once(CLIENT, COUNT - variant->at));
}

TEST_F(stop, unreadable_cookie)
{
	__u64 cookies[COUNT], *cut_short;
	__u32 done;

	watch_all(CLIENT, AT(0), cookies);
	cut_short = place(cookies, sizeof(__u64), variant->at, AT(8), variant->at);
	EXPECT_EQ(EFAULT, unwatch_batch(CLIENT, cut_short, COUNT, &done));
	EXPECT_EQ(variant->at, done);
	discard(AT(0), PAGE);
	EXPECT_TRUE(each_cookie_once(CLIENT, COUNT - variant->at));
}

CLIENT_FIXTURE(batch, open_ring(CLIENT, 16))

TEST_F(batch, bad_header_changes_nothing)
{
	const struct ummunotify_batch good = {
		.size = sizeof(good),
		.entries = address(page_entries(AT(0), 1, 1)),
		.entry_size = sizeof(struct ummunotify_watch),
		.count = 1,
	};
	struct ummunotify_batch bad[] = { good, good, good, good, good };

	bad[0].flags = 1;
	bad[1].reserved = 1;
	bad[2].entry_size = 48;
	bad[3].count = 4194305;
	bad[4].entries = -8;
	for (int i = 0; i < 5; i++)
		EXPECT_EQ(i < 3 ? EINVAL : i == 3 ? E2BIG : EFAULT,
			  error_of(ioctl(FD, UMMUNOTIFY_WATCH, &bad[i])));
	memcpy(AT(7), &good, sizeof(good));
	ASSERT_EQ(0, mprotect(AT(7), PAGE, PROT_READ));
	EXPECT_EQ(EFAULT, error_of(ioctl(FD, UMMUNOTIFY_WATCH, AT(7))));
	EXPECT_EQ(0, fdinfo(CLIENT, "watches"));
}

TEST_F(batch, may_be_empty)
{
	EXPECT_EQ(0, watch_batch(CLIENT, NULL, 0, NULL));
	EXPECT_EQ(0, unwatch_batch(CLIENT, NULL, 0, NULL));
}

TEST_F(batch, failures_leak_no_status_slot)
{
	struct ummunotify_watch *entries = page_entries(AT(0), COUNT, 0);

	add_watch(CLIENT, AT(0), PAGE, 0, 0);
	for (int round = 0; round < 100; round++)
		ASSERT_EQ(EEXIST, watch_batch(CLIENT, entries, COUNT, NULL));
	ASSERT_EQ(0, watch_batch(CLIENT, entries + 1, COUNT - 1, NULL));
	for (int i = 1; i < COUNT; i++)
		EXPECT_LT(entries[i].status_index, COUNT);
}

TEST(watch_needs_setup)
{
	struct client client;

	open_classic(&client);
	EXPECT_EQ(ENXIO, watch_batch(&client, page_entries(NULL, 1, 1), 1, NULL));
}

TEST_HARNESS_MAIN
