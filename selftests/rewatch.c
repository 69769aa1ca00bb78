// SPDX-License-Identifier: GPL-2.0
/* Putting a new watch in the place of an old one, and retiring the old one meanwhile. */
#include "lib/fixture.h"

#define ONESHOT UMMUNOTIFY_WATCH_ONESHOT

CLIENT_FIXTURE(reuse, open_extended(CLIENT, 1, UMMUNOTIFY_SETUP_RETIRING); map_consumer(CLIENT))

TEST_F(reuse, moves_the_watch_and_keeps_its_status_word)
{
	struct ummunotify_watch old = add_watch(CLIENT, AT(0), PAGE, 10, 0), new = old;

	ASSERT_EQ(0, rewatch(CLIENT, &new, AT(2), 2 * PAGE, 0));
	EXPECT_EQ(old.status_index, new.status_index);
	EXPECT_FALSE(is_valid(CLIENT, &old));
	discard(AT(0), PAGE);
	EXPECT_TRUE(is_valid(CLIENT, &new));
	EXPECT_TRUE(has_no_event(CLIENT));
	discard(AT(3), 2 * PAGE);
	EXPECT_FALSE(is_valid(CLIENT, &new));
	EXPECT_TRUE(only_event_is(CLIENT, 11, HINT | CLEARED, AT(3), PAGE));
	EXPECT_EQ(EINVAL, remove_region(CLIENT, 10));
	remove_watch(CLIENT, 11);
	EXPECT_EQ(0, fdinfo(CLIENT, "watches"));
}

TEST_F(reuse, arms_a_spent_watch_and_merges_nothing_into_its_old_record)
{
	struct ummunotify_watch watch = add_watch(CLIENT, AT(0), PAGE, 10, ONESHOT);
	struct ummunotify_event events[2];

	discard(AT(0), PAGE);
	ASSERT_EQ(0, rewatch(CLIENT, &watch, AT(0), PAGE, ONESHOT));
	EXPECT_TRUE(is_valid(CLIENT, &watch));
	discard(AT(0), PAGE);
	ASSERT_EQ(2, take_events(CLIENT, events, 2));
	EXPECT_TRUE(event_is(&events[0], 10, HINT | CLEARED, AT(0), PAGE));
	EXPECT_TRUE(event_is(&events[1], 11, HINT | CLEARED, AT(0), PAGE));
	discard(AT(0), PAGE);
	EXPECT_TRUE(has_no_event(CLIENT));
}

TEST_F(reuse, drops_the_old_event_from_the_backlog)
{
	struct ummunotify_watch watch = add_watch(CLIENT, AT(1), PAGE, 10, 0);

	add_watch(CLIENT, AT(0), PAGE, 1, 0);
	discard(AT(0), 2 * PAGE);
	ASSERT_EQ(UMMUNOTIFY_RING_BACKLOG, self->client.ring->flags);
	ASSERT_EQ(0, rewatch(CLIENT, &watch, AT(4), PAGE, 0));
	EXPECT_EQ(0, self->client.ring->flags);
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | CLEARED, AT(0), PAGE));
}

TEST_F(reuse, leaves_the_old_watch_if_it_fails)
{
	struct ummunotify_watch watch = add_watch(CLIENT, AT(0), PAGE, 10, 0);
	struct ummunotify_watch last = add_watch(CLIENT, AT(1), PAGE, -1ULL, 0);
	struct ummunotify_watch sealed = add_watch(CLIENT, AT(1), PAGE, 20, 0);

	ASSERT_EQ(0, add_region(CLIENT, AT(1), PAGE, 11) || seal(CLIENT, 20, 0));
	EXPECT_EQ(EEXIST, rewatch(CLIENT, &watch, AT(2), PAGE, 0));
	EXPECT_EQ(EEXIST, rewatch(CLIENT, &last, AT(2), PAGE, 0));
	EXPECT_EQ(EINVAL, rewatch(CLIENT, &sealed, AT(2), PAGE, 0));
	EXPECT_EQ(EINVAL, rewatch(CLIENT, &(struct ummunotify_watch){ .cookie = 11 }, AT(2), 1, 0));
	EXPECT_EQ(ENOENT, rewatch(CLIENT, &(struct ummunotify_watch){ .cookie = 12 }, AT(2), 1, 0));
	ASSERT_EQ(0, remove_region(CLIENT, 11));
	EXPECT_EQ(EINVAL, rewatch(CLIENT, &watch, AT(2), 0, 0));
	EXPECT_EQ(EINVAL, rewatch(CLIENT, &watch, AT(2), PAGE, 2));
	EXPECT_TRUE(is_valid(CLIENT, &watch));
	discard(AT(0), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 10, HINT | CLEARED, AT(0), PAGE));
}

TEST_F(reuse, retired_watch_ends_with_no_event)
{
	struct ummunotify_watch watch = add_watch(CLIENT, AT(0), PAGE, 10, 0);

	retire(CLIENT, 10);
	EXPECT_EQ(0, fdinfo(CLIENT, "watches"));
	discard(AT(0), PAGE);
	EXPECT_FALSE(is_valid(CLIENT, &watch));
	EXPECT_EQ(0, counter(CLIENT));
	EXPECT_EQ(0, poll_now(CLIENT));

	retire(CLIENT, 0);
	ASSERT_EQ(0, rewatch(CLIENT, &watch, AT(0), PAGE, 0));
	discard(AT(0), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 11, HINT | CLEARED, AT(0), PAGE));
}

TEST_F(reuse, zero_retires_nothing)
{
	add_watch(CLIENT, AT(0), PAGE, 0, 0);
	discard(AT(0), PAGE);
	EXPECT_TRUE(only_event_is(CLIENT, 0, HINT | CLEARED, AT(0), PAGE));
}

TEST_F(reuse, only_a_file_that_asked_can_retire)
{
	struct client plain;

	open_ring(&plain, 4);
	add_watch(&plain, AT(0), PAGE, 10, 0);
	retire(&plain, 10);
	discard(AT(0), PAGE);
	EXPECT_TRUE(only_event_is(&plain, 10, HINT | CLEARED, AT(0), PAGE));
}

TEST_HARNESS_MAIN
