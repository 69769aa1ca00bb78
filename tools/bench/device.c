// SPDX-License-Identifier: GPL-2.0
/* bench-device none|costs WATCHES|bulk WATCHES: the device's own costs, with that many watches. */
#include "lib/device.h"
#include "unmap.h"

#define BATCH 64
#define EVENTS 1024
#define SCATTER 16

static struct client client;
static size_t background;

static size_t scattered_cell(int index)
{
	return (background ? background : 1000) * (index % SCATTER) / SCATTER;
}

static double unrelated_unmaps(int gaps)
{
	double total = 0;

	for (int i = 0; i < UNMAPS; i++)
		total += timed_unmap(map_at(gap_in(scattered_cell(SCATTER / 2 + i % gaps))));
	must(!client.counter || !counter(&client));
	return total / UNMAPS;
}

static double unrelated_unmap(void)
{
	return unrelated_unmaps(1);
}

/* A different gap each time, so that the remembered one is no help. */
static double scattered_unmap(void)
{
	return unrelated_unmaps(SCATTER);
}

static double watched_unmap(void)
{
	char *start = gap_in(scattered_cell(SCATTER / 2));
	double total = 0;

	for (int i = 0; i < UNMAPS; i++) {
		struct ummunotify_watch watch = add_watch(&client, map_at(start), UNMAPPED_SIZE,
							  background, UMMUNOTIFY_WATCH_ONESHOT);

		total += time_each(1, must(!munmap(start, UNMAPPED_SIZE) &&
					   !is_valid(&client, &watch)));
		must(only_event_is(&client, background, HINT | UNMAPPED, start, UNMAPPED_SIZE));
		remove_watch(&client, background);
	}
	return total / UNMAPS;
}

/* Adds 64 watches and removes them, `width` in each call. */
static double watch_and_unwatch(int width)
{
	struct ummunotify_watch entries[BATCH] = {};
	__u64 cookies[BATCH];

	for (int i = 0; i < BATCH; i++) {
		cookies[i] = background + i;
		entries[i].cookie = cookies[i];
		entries[i].start = address(gap_in(background / 2 + i));
		entries[i].end = entries[i].start + UNMAPPED_SIZE;
	}
	return time_each(50, ({
		for (int i = 0; i < BATCH; i += width)
			must(!watch_batch(&client, entries + i, width, NULL));
		for (int i = 0; i < BATCH; i += width)
			must(!unwatch_batch(&client, cookies + i, width, NULL));
	})) / BATCH;
}

static double watch_singly(void)
{
	return watch_and_unwatch(1);
}

static double watch_in_batches(void)
{
	return watch_and_unwatch(BATCH);
}

/* The least that any pair of calls can cost. */
static double two_refused_calls(void)
{
	return 2 * time_each(4000, must(ioctl(client.fd, _IO(UMMUNOTIFY_MAGIC, 255)) < 0));
}

static struct ummunotify_event events[EVENTS];

static double time_the_ring(struct client *reader)
{
	return time_each(1, must(consume_ring(reader, events, EVENTS) == EVENTS));
}

static double time_reads(struct client *reader)
{
	return EVENTS * time_each(EVENTS, must(read(reader->fd, events + step, 32) == 32));
}

static double consume(bool mapped)
{
	char *pages = reserve(EVENTS * PAGE);
	struct client reader;
	double total = 0;

	open_extended(&reader, mapped ? EVENTS : 0, 0);
	if (mapped)
		map_consumer(&reader);
	free(watch_pages(&reader, pages, EVENTS));
	/* The first pass faults the ring in. */
	for (int pass = 0; pass <= 10; pass++) {
		discard(pages, EVENTS * PAGE);
		total += !!pass * (mapped ? time_the_ring(&reader) : time_reads(&reader));
		must(events[EVENTS - 1].flags == (HINT | CLEARED) && has_no_event(&reader));
	}
	close_client(&reader);
	return total / 10 / EVENTS;
}

static double consume_from_ring(void)
{
	return consume(true);
}

static double consume_by_read(void)
{
	return consume(false);
}

static void add_background(struct ummunotify_watch *entries)
{
	long long before;

	open_ring(&client, 256);
	before = kernel_bytes();
	must(!watch_batch(&client, entries, background, NULL));
	print_metric("bytes", (double)(kernel_bytes() - before) / background);
}

/* One call that invalidates every watch: how long the lock is held, at worst. */
static void bulk(void)
{
	char *pages = reserve(background * PAGE);
	struct ummunotify_watch *entries = page_entries(pages, background, 1);

	add_background(entries);
	print_metric("all", time_each(1, discard(pages, background * PAGE)));
	must(fdinfo(&client, "pending") == (long long)background);
	print_metric("all-again", time_each(1, discard(pages, background * PAGE)));
	print_metric("close", time_each(1, close_client(&client)));

	/* Partly invalidated watches stay in the tree, and each call walks them twice. */
	for (size_t i = 0; i < background; i++)
		entries[i].start = address(pages) - 1;
	open_ring(&client, 256);
	must(!watch_batch(&client, entries, background, NULL));
	print_metric("all-partly", time_each(1, discard(pages, background * PAGE)));
}

int main(int argc, char **argv)
{
	background = argc > 2 ? atol(argv[2]) : 0;
	if (argc > 2 && !strcmp(argv[1], "bulk")) {
		bulk();
		return 0;
	}
	for (int i = 0; i < SCATTER; i++)
		anchor(scattered_cell(i));
	if (background)
		add_background(page_entries(ARENA, background, CELL / PAGE));
	print_metric("unrelated", median_of(unrelated_unmap));
	print_metric("scattered", median_of(scattered_unmap));
	if (!background)
		return 0;
	print_metric("watched", median_of(watched_unmap));
	print_metric("watch", median_of(watch_singly));
	print_metric("batch", median_of(watch_in_batches));
	if (background > 1000)
		return 0;
	print_metric("floor", median_of(two_refused_calls));
	close_client(&client);
	print_metric("ring", median_of(consume_from_ring));
	print_metric("read", median_of(consume_by_read));
	return 0;
}
