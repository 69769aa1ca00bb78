// SPDX-License-Identifier: GPL-2.0
/* Extended watches: status words, one-shots, merged hints, causes, QUERY and fdinfo. */
#include "lib/fixture.h"

FIXTURE_VARIANT(watch) { __u32 ring_slots; };
CLIENT_FIXTURE(watch, open_ring(CLIENT, variant->ring_slots))
FIXTURE_VARIANT_ADD(watch, in_ring) { 16 };
FIXTURE_VARIANT_ADD(watch, on_backlog) { 0 };

TEST_F(watch, status_is_valid_until_the_first_invalidation)
{
	struct ummunotify_watch *watches = watch_pages(CLIENT, AT(0), 3);

	discard(AT(1), PAGE);
	EXPECT_TRUE(is_valid(CLIENT, &watches[0]));
	EXPECT_FALSE(is_valid(CLIENT, &watches[1]));
	EXPECT_TRUE(is_valid(CLIENT, &watches[2]));
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, AT(1), PAGE));
	EXPECT_FALSE(is_valid(CLIENT, &watches[1]));
	discard(AT(1), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, AT(1), PAGE));
}

TEST_F(watch, either_removal_ends_validity)
{
	struct ummunotify_watch *watches = watch_pages(CLIENT, AT(0), 2);

	remove_watch(CLIENT, 0);
	ASSERT_EQ(0, remove_region(CLIENT, 1));
	EXPECT_FALSE(is_valid(CLIENT, &watches[0]));
	EXPECT_FALSE(is_valid(CLIENT, &watches[1]));
}

TEST_F(watch, reused_slot_never_revives_a_token)
{
	struct ummunotify_watch old[300];

	for (size_t i = 0; i < ARRAY_SIZE(old); i++) {
		old[i] = add_watch(CLIENT, AT(0), PAGE, i % 3, 0);
		ASSERT_LT(old[i].status_index, 3);
		ASSERT_TRUE(is_valid(CLIENT, &old[i]));
		if (i < 2)
			continue;
		remove_watch(CLIENT, (i - 2) % 3);
		for (size_t gone = 0; gone <= i - 2; gone++)
			ASSERT_FALSE(is_valid(CLIENT, &old[gone]));
	}
}

TEST_F_TIMEOUT(watch, table_grows_and_is_current_with_the_ring_full, 300)
{
	/* Enough to need a second branch of the table, if a page is 4 KiB. */
	const size_t count = many(70000);
	char *pages = reserve(count * PAGE);
	struct ummunotify_watch *watches = watch_pages(CLIENT, pages, count);

	discard(pages + PAGE, (count - 2) * PAGE);
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(i == 0 || i == count - 1, is_valid(CLIENT, &watches[i]));
}

TEST_F(watch, one_shot_reports_once)
{
	add_watch(CLIENT, AT(0), 8 * PAGE, 1, UMMUNOTIFY_WATCH_ONESHOT);
	discard(AT(1), PAGE);
	discard(AT(5), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, AT(1), PAGE));
	discard(AT(0), 8 * PAGE);
	EXPECT_TRUE(has_no_event(CLIENT));
	EXPECT_EQ(1, counter(CLIENT));
	EXPECT_EQ(1, fdinfo(CLIENT, "watches"));
}

TEST_F(watch, merged_hint_is_the_smallest_cover)
{
	add_watch(CLIENT, AT(0), 7 * PAGE - 9, 1, 0);
	discard(AT(3), PAGE);
	discard(AT(2), PAGE);
	ASSERT_EQ(0, munmap(AT(6), 2 * PAGE));
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | MERGED | CLEARED | UNMAPPED, AT(2),
				  5 * PAGE - 9));
}

TEST_F(watch, protection_is_reported_only_on_request)
{
	struct ummunotify_watch quiet = add_watch(CLIENT, AT(0), 4 * PAGE, 1, 0), told;
	struct client asking;

	if (protection_clears(CLIENT))
		SKIP(return, "on this kernel every change of protection counts as CLEARED");
	open_extended(&asking, variant->ring_slots, UMMUNOTIFY_SETUP_PROTECTION);
	told = add_watch(&asking, AT(0), 4 * PAGE, 1, 0);
	ASSERT_EQ(0, mprotect(AT(1), PAGE, PROT_READ));
	EXPECT_TRUE(only_event_is(&asking, 1, HINT | PROTECTION, AT(1), PAGE));
	EXPECT_FALSE(is_valid(&asking, &told));
	EXPECT_TRUE(is_valid(CLIENT, &quiet));
	EXPECT_EQ(0, counter(CLIENT));
}

TEST_F(watch, protection_does_not_hide_a_later_unmap)
{
	struct client asking;

	if (protection_clears(CLIENT))
		SKIP(return, "on this kernel every change of protection counts as CLEARED");
	open_extended(&asking, variant->ring_slots, UMMUNOTIFY_SETUP_PROTECTION);
	add_watch(&asking, AT(0), PAGE, 1, 0);
	ASSERT_EQ(0, mprotect(AT(0), PAGE, PROT_READ));
	ASSERT_EQ(0, munmap(AT(0), PAGE));
	EXPECT_TRUE(only_event_is(&asking, 1, HINT | MERGED | PROTECTION | UNMAPPED, AT(0), PAGE));
}

TEST_F(watch, new_watch_in_a_remembered_gap_is_invalidated)
{
	add_watch(CLIENT, AT(0), PAGE, 0, 0);
	add_watch(CLIENT, AT(7), PAGE, 7, 0);
	discard(AT(3), PAGE);
	add_watch(CLIENT, AT(5), PAGE, 5, 0);
	for (int page = 0; page < 8; page++) {
		discard(AT(3), PAGE);
		discard(AT(page), PAGE);
		if (page == 0 || page == 5 || page == 7)
			EXPECT_TRUE(only_event_is(CLIENT, page, HINT | CLEARED, AT(page), PAGE));
		EXPECT_TRUE(has_no_event(CLIENT));
	}
}

/* Checks both trees and the gap against a plain array. */
TEST_F_TIMEOUT(watch, random_ranges_match_a_model, 300)
{
	enum { WATCHES = 48, SPACE = 256 };
	struct { size_t first, end; } model[WATCHES] = {};
	struct ummunotify_event events[WATCHES];
	char *pages = reserve(2 * SPACE * PAGE);
	uint64_t seed = 1;

	for (int round = 0; round < (int)many(4000); round++) {
		size_t cookie = next_random(&seed) % WATCHES;
		size_t first = next_random(&seed) % SPACE;
		size_t end = first + 1 + next_random(&seed) % (round % 16 ? 3 : 40);
		uint64_t expected = 0, found = 0;

		if (next_random(&seed) % 3 == 0) {
			if (model[cookie].end)
				remove_watch(CLIENT, cookie);
			add_watch(CLIENT, pages + first * PAGE, (end - first) * PAGE, cookie, 0);
			model[cookie].first = first;
			model[cookie].end = end;
			continue;
		}
		discard(pages + first * PAGE, (end - first) * PAGE);
		for (size_t i = 0; i < WATCHES; i++)
			expected |= (uint64_t)(model[i].first < end && first < model[i].end) << i;
		for (size_t i = take_events(CLIENT, events, WATCHES); i--;)
			found ^= 1ULL << events[i].user_cookie_counter;
		ASSERT_EQ(expected, found);
	}
}

#ifdef __aarch64__
/* Allocators and sanitizers keep tags in a pointer's top byte, which the processor ignores. */
TEST_F(watch, address_tags_are_stripped)
{
	char *tagged = (char *)(address(AT(1)) | 0x5aULL << 56);

	*tagged = 1;
	add_watch(CLIENT, tagged, PAGE, 1, 0);
	ASSERT_EQ(0, add_region(CLIENT, tagged + PAGE, PAGE, 2));
	discard(AT(1), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, AT(1), PAGE));
	discard(tagged + PAGE, PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 2, HINT, AT(2), PAGE));
}
#endif

TEST_F(watch, fdinfo_counts)
{
	long long empty = fdinfo(CLIENT, "memory");

	add_watch(CLIENT, AT(0), 4 * PAGE, 1, 0);
	add_watch(CLIENT, AT(4), PAGE, 2, 0);
	add_watch(CLIENT, AT(5), PAGE, 3, 0);
	discard(AT(0), PAGE);
	discard(AT(2), PAGE);
	ASSERT_EQ(0, munmap(AT(4), PAGE));
	EXPECT_EQ(3, fdinfo(CLIENT, "watches"));
	EXPECT_EQ(2, fdinfo(CLIENT, "pending"));
	EXPECT_EQ(variant->ring_slots ? 0 : 2, fdinfo(CLIENT, "backlog"));
	EXPECT_EQ(variant->ring_slots, fdinfo(CLIENT, "ring-slots"));
	EXPECT_EQ(3, fdinfo(CLIENT, "counter"));
	EXPECT_EQ(2, fdinfo(CLIENT, "hits-cleared"));
	EXPECT_EQ(1, fdinfo(CLIENT, "hits-unmapped"));
	EXPECT_EQ(0, fdinfo(CLIENT, "hits-protection"));
	EXPECT_EQ(1, fdinfo(CLIENT, "merges"));
	EXPECT_EQ(empty + 3 * 128 + PAGE, fdinfo(CLIENT, "memory"));
	ASSERT_FALSE(has_no_event(CLIENT));
	EXPECT_EQ(0, fdinfo(CLIENT, "pending"));
}

/* A later cause goes unrecorded only if the notifier no longer visits the watch. */
TEST(condemned_backlog_entry_is_not_visited_again)
{
	char *page = map_pages(1);
	struct client client;

	open_extended(&client, 0, 0);
	add_watch(&client, page, PAGE, 1, 0);
	discard(page, PAGE);
	ASSERT_EQ(0, munmap(page, PAGE));
	EXPECT_TRUE(only_event_is(&client, 1, HINT | CLEARED, page, PAGE));
}

TEST(query_tells_what_is_supported)
{
	struct ummunotify_query reply;
	struct client client;
	__u32 features;

	open_classic(&client);
	reply = query(&client);
	/* invalidations.c holds the remaining bit against what the kernel does. */
	EXPECT_EQ(ALL_FEATURES, reply.features & ~(__u64)UMMUNOTIFY_FEATURE_PROTECTION_CLEARS);
	EXPECT_EQ(UMMUNOTIFY_SETUP_PROTECTION | UMMUNOTIFY_SETUP_RETIRING, reply.setup_flags);
	EXPECT_EQ(UMMUNOTIFY_WATCH_ONESHOT, reply.watch_flags);
	EXPECT_EQ(65536, reply.max_ring_slots);
	EXPECT_EQ(4194304, reply.max_file_watches);
	EXPECT_EQ(0, ioctl(client.fd, UMMUNOTIFY_EXCHANGE_FEATURES, &features));
	reply.flags = 1;
	EXPECT_EQ(EINVAL, error_of(ioctl(client.fd, UMMUNOTIFY_QUERY, &reply)));
}

TEST_HARNESS_MAIN
