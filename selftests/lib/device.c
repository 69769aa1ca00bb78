// SPDX-License-Identifier: GPL-2.0
#include "device.h"

#define load(word, order) __atomic_load_n(&(word), __ATOMIC_##order)
#define store(word, value, order) __atomic_store_n(&(word), value, __ATOMIC_##order)

static void *map_area(struct client *client, __u64 offset, __u64 size, int rights)
{
	void *area = mmap(NULL, size, rights, MAP_SHARED, client->fd, offset);

	must(area != MAP_FAILED);
	return area;
}

static void open_device(struct client *client, int mode)
{
	*client = (struct client){ .fd = open(DEVICE, mode | O_NONBLOCK) };
	must(client->fd >= 0);
	client->counter = map_area(client, 0, sizeof(__u64), PROT_READ);
}

void open_classic(struct client *client)
{
	open_device(client, O_RDONLY);
}

void open_extended(struct client *client, __u32 ring_slots, __u32 flags)
{
	struct ummunotify_setup *setup = &client->setup;

	open_device(client, O_RDWR);
	setup->size = sizeof(*setup);
	setup->flags = flags;
	setup->ring_slots = ring_slots;
	must(!ioctl(client->fd, UMMUNOTIFY_SETUP, setup));
	client->ring = map_area(client, setup->ring_offset, setup->ring_size, PROT_READ);
	client->records = (void *)((char *)client->ring + setup->ring_records);
	client->status = map_area(client, setup->status_offset, setup->status_size, PROT_READ);
}

void open_ring(struct client *client, __u32 ring_slots)
{
	open_extended(client, ring_slots, 0);
	map_consumer(client);
}

void map_consumer(struct client *client)
{
	client->consumer = map_area(client, client->setup.consumer_offset,
				    client->setup.consumer_size, PROT_READ | PROT_WRITE);
}

void unmap_consumer(struct client *client)
{
	must(!munmap(client->consumer, client->setup.consumer_size));
	client->consumer = NULL;
}

void close_client(struct client *client)
{
	if (client->consumer)
		unmap_consumer(client);
	if (client->ring) {
		must(!munmap(client->ring, client->setup.ring_size));
		must(!munmap(client->status, client->setup.status_size));
	}
	must(!munmap(client->counter, sizeof(__u64)));
	must(!close(client->fd));
}

int add_region(struct client *client, const void *start, size_t length, __u64 cookie)
{
	struct ummunotify_register_ioctl region = {
		.start = address(start),
		.end = address(start) + length,
		.user_cookie = cookie,
	};

	return error_of(ioctl(client->fd, UMMUNOTIFY_REGISTER_REGION, &region));
}

int remove_region(struct client *client, __u64 cookie)
{
	return error_of(ioctl(client->fd, UMMUNOTIFY_UNREGISTER_REGION, &cookie));
}

static int run_batch(struct client *client, unsigned long command, void *entries,
		     __u32 entry_size, __u32 count, __u32 *done)
{
	struct ummunotify_batch batch = {
		.size = sizeof(batch),
		.entries = address(entries),
		.entry_size = entry_size,
		.count = count,
		.done = ~0U,
	};
	int error = error_of(ioctl(client->fd, command, &batch));

	must(error || batch.done == count);
	if (done)
		*done = batch.done;
	return error;
}

int watch_batch(struct client *client, struct ummunotify_watch *entries, __u32 count, __u32 *done)
{
	return run_batch(client, UMMUNOTIFY_WATCH, entries, sizeof(*entries), count, done);
}

int unwatch_batch(struct client *client, __u64 *cookies, __u32 count, __u32 *done)
{
	return run_batch(client, UMMUNOTIFY_UNWATCH, cookies, sizeof(*cookies), count, done);
}

struct ummunotify_watch *page_entries(const char *start, size_t count, size_t stride)
{
	struct ummunotify_watch *entries = calloc(count, sizeof(*entries));

	must(entries);
	for (size_t i = 0; i < count; i++) {
		entries[i].start = address(start) + i * stride * PAGE;
		entries[i].end = entries[i].start + PAGE;
		entries[i].cookie = i;
	}
	return entries;
}

struct ummunotify_watch *watch_pages(struct client *client, const char *start, size_t count)
{
	struct ummunotify_watch *entries = page_entries(start, count, 1);

	must(!watch_batch(client, entries, count, NULL));
	return entries;
}

struct ummunotify_watch add_watch(struct client *client, const void *start, size_t length,
				  __u64 cookie, __u32 flags)
{
	struct ummunotify_watch watch = {
		.start = address(start),
		.end = address(start) + length,
		.cookie = cookie,
		.flags = flags,
	};

	must(!watch_batch(client, &watch, 1, NULL));
	return watch;
}

void remove_watch(struct client *client, __u64 cookie)
{
	must(!unwatch_batch(client, &cookie, 1, NULL));
}

bool is_valid(const struct client *client, const struct ummunotify_watch *watch)
{
	return load(client->status[watch->status_index], ACQUIRE) == watch->token;
}

int rewatch(struct client *client, struct ummunotify_watch *watch, const void *start, size_t length,
	    __u32 flags)
{
	struct ummunotify_rewatch call = {
		.size = sizeof(call),
		.flags = flags,
		.cookie = watch->cookie,
		.start = address(start),
		.end = address(start) + length,
	};

	if (ioctl(client->fd, UMMUNOTIFY_REWATCH, &call))
		return errno;
	*watch = (struct ummunotify_watch){ call.start, call.end, call.cookie + 1, flags,
					    call.status_index, call.token };
	return 0;
}

void retire(struct client *client, __u64 cookie)
{
	store(((struct ummunotify_retiring_consumer *)client->consumer)->retired, cookie, RELAXED);
}

int seal(struct client *client, __u64 cookie, __u32 flags)
{
	struct ummunotify_seal call = { sizeof(call), flags, cookie };

	return error_of(ioctl(client->fd, UMMUNOTIFY_SEAL, &call));
}

int recheck(struct client *client, struct ummunotify_watch *watch)
{
	struct ummunotify_recheck call = { .size = sizeof(call), .cookie = watch->cookie };

	if (ioctl(client->fd, UMMUNOTIFY_RECHECK, &call))
		return errno;
	watch->token = call.token;
	return 0;
}

int compare(struct client *client, __u64 cookie, const void *start, size_t length)
{
	struct ummunotify_compare call = {
		sizeof(call), 0, cookie, address(start), address(start) + length
	};

	return error_of(ioctl(client->fd, UMMUNOTIFY_COMPARE, &call));
}

__u64 counter(const struct client *client)
{
	return load(*client->counter, ACQUIRE);
}

short poll_now(const struct client *client)
{
	struct pollfd request = { .fd = client->fd, .events = POLLIN };

	must(poll(&request, 1, 0) >= 0);
	return request.revents;
}

long long fdinfo(const struct client *client, const char *field)
{
	char path[64], label[64];

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", client->fd);
	snprintf(label, sizeof(label), "ummunotify-%s:", field);
	return read_number(path, label);
}

struct ummunotify_query query(const struct client *client)
{
	struct ummunotify_query reply = { .size = sizeof(reply) };

	must(!ioctl(client->fd, UMMUNOTIFY_QUERY, &reply));
	return reply;
}

struct ummunotify_counts counts(const struct client *client)
{
	struct ummunotify_counts reply = { .size = sizeof(reply) };

	must(!ioctl(client->fd, UMMUNOTIFY_COUNTS, &reply));
	return reply;
}

bool protection_clears(const struct client *client)
{
	return query(client).features & UMMUNOTIFY_FEATURE_PROTECTION_CLEARS;
}

size_t read_events(struct client *client, struct ummunotify_event *events, size_t room)
{
	struct ummunotify_event chunk[64];
	size_t count = 0;

	for (;;) {
		ssize_t bytes = read(client->fd, chunk, sizeof(chunk));

		/* Once there was an event, a LAST must follow. */
		if (bytes < 0 && errno == EAGAIN && !count)
			return 0;
		must(bytes > 0 && bytes % sizeof(*chunk) == 0);
		for (size_t i = 0; i < bytes / sizeof(*chunk); i++) {
			if (chunk[i].type == UMMUNOTIFY_EVENT_TYPE_LAST)
				return count;
			must(count < room);
			events[count++] = chunk[i];
		}
	}
}

size_t consume_ring(struct client *client, struct ummunotify_event *events, size_t room)
{
	__u64 head = load(client->ring->head, ACQUIRE);
	size_t count = 0;

	store(client->consumer->claim, head, RELAXED);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (__u64 position = client->consumer->tail; position < head; position++) {
		struct ummunotify_event *record =
			&client->records[position % client->setup.ring_slots];

		must(count < room);
		events[count++] = (struct ummunotify_event){
			.type = load(record->type, RELAXED),
			.flags = load(record->flags, RELAXED),
			.hint_start = load(record->hint_start, RELAXED),
			.hint_end = load(record->hint_end, RELAXED),
			.user_cookie_counter = load(record->user_cookie_counter, RELAXED),
		};
	}
	store(client->consumer->tail, head, RELEASE);
	return count;
}

size_t take_events(struct client *client, struct ummunotify_event *events, size_t room)
{
	size_t count;

	if (!client->consumer)
		return read_events(client, events, room);
	count = consume_ring(client, events, room);
	if (load(client->ring->flags, RELAXED) & UMMUNOTIFY_RING_BACKLOG)
		count += read_events(client, events + count, room - count);
	return count;
}

bool event_is(const struct ummunotify_event *event, __u64 cookie, __u32 flags,
	      const void *start, size_t length)
{
	struct ummunotify_event expected = {
		.type = UMMUNOTIFY_EVENT_TYPE_INVAL,
		.flags = flags,
		.hint_start = address(start),
		.hint_end = address(start) + length,
		.user_cookie_counter = cookie,
	};
	const struct ummunotify_event *both[] = { &expected, event };

	if (!memcmp(event, &expected, sizeof(expected)))
		return true;
	for (int i = 0; i < 2; i++)
		fprintf(stderr, "# %s type %u flags %#x hint %#llx-%#llx cookie %llu\n",
			i ? "but found" : "expected", both[i]->type, both[i]->flags,
			both[i]->hint_start, both[i]->hint_end, both[i]->user_cookie_counter);
	return false;
}

bool only_event_is(struct client *client, __u64 cookie, __u32 flags,
		   const void *start, size_t length)
{
	struct ummunotify_event event;

	return take_events(client, &event, 1) && event_is(&event, cookie, flags, start, length);
}

bool has_no_event(struct client *client)
{
	struct ummunotify_event events[64];

	return !take_events(client, events, 64);
}

bool each_cookie_once(struct client *client, size_t count)
{
	struct ummunotify_event *events = calloc(count, sizeof(*events));
	bool *seen = calloc(count, sizeof(*seen));
	bool once;

	must(events && seen);
	once = take_events(client, events, count) == count;
	for (size_t i = 0; once && i < count; i++) {
		__u64 cookie = events[i].user_cookie_counter;

		once = cookie < count && !seen[cookie];
		if (once)
			seen[cookie] = true;
	}
	free(events);
	free(seen);
	return once;
}
