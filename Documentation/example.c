// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/ummunotify.h>

#define load(word, order) __atomic_load_n(&(word), __ATOMIC_##order)

static void *map(int fd, __u64 offset, __u64 size, int rights)
{
	int flags = MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0);
	void *start = mmap(NULL, size, rights, flags, fd, offset);

	if (start == MAP_FAILED)
		err(1, "mmap");
	return start;
}

static void show(struct ummunotify_event *event)
{
	printf("watch %llu: %llu bytes, causes %#x\n", load(event->user_cookie_counter, RELAXED),
	       load(event->hint_end, RELAXED) - load(event->hint_start, RELAXED),
	       load(event->flags, RELAXED) & UMMUNOTIFY_CAUSE_MASK);
}

int main(void)
{
	struct ummunotify_setup setup = { .size = sizeof(setup), .ring_slots = 256 };
	int fd = open("/dev/ummunotify", O_RDWR | O_CLOEXEC);

	if (fd < 0 || ioctl(fd, UMMUNOTIFY_SETUP, &setup))
		err(1, "/dev/ummunotify");

	struct ummunotify_ring *ring = map(fd, setup.ring_offset, setup.ring_size, PROT_READ);
	struct ummunotify_event *records = (void *)((char *)ring + setup.ring_records);
	struct ummunotify_consumer *consumer = map(fd, setup.consumer_offset, setup.consumer_size,
						   PROT_READ | PROT_WRITE);
	__u64 *status = map(fd, setup.status_offset, setup.status_size, PROT_READ);

	/* Watch first. Pinning would come second. */
	char *buffer = map(-1, 0, 1 << 20, PROT_READ | PROT_WRITE);
	struct ummunotify_watch watch = {
		.start = (uintptr_t)buffer,
		.end = (uintptr_t)buffer + (1 << 20),
		.cookie = 42,
		.flags = UMMUNOTIFY_WATCH_ONESHOT,
	};
	struct ummunotify_batch batch = {
		.size = sizeof(batch),
		.entries = (uintptr_t)&watch,
		.entry_size = sizeof(watch),
		.count = 1,
	};

	if (ioctl(fd, UMMUNOTIFY_WATCH, &batch))
		err(1, "entry %u", batch.done);

	/* Validity is one load. */
	printf("valid: %d\n", load(status[watch.status_index], RELAXED) == watch.token);
	munmap(buffer, 1 << 20);
	printf("valid: %d\n", load(status[watch.status_index], RELAXED) == watch.token);

	/* Claim the records, copy them, and give their slots back. */
	__u64 head = load(ring->head, ACQUIRE);

	__atomic_store_n(&consumer->claim, head, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (__u64 position = consumer->tail; position < head; position++)
		show(&records[position % setup.ring_slots]);
	__atomic_store_n(&consumer->tail, head, __ATOMIC_RELEASE);

	/* Events that found the ring full. */
	if (load(ring->flags, RELAXED) & UMMUNOTIFY_RING_BACKLOG) {
		struct ummunotify_event event;

		while (read(fd, &event, sizeof(event)) > 0 &&
		       event.type != UMMUNOTIFY_EVENT_TYPE_LAST)
			show(&event);
	}

	batch.entries = (uintptr_t)&watch.cookie;
	batch.entry_size = sizeof(watch.cookie);
	if (ioctl(fd, UMMUNOTIFY_UNWATCH, &batch))
		err(1, "entry %u", batch.done);
	return 0;
}
