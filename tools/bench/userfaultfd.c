// SPDX-License-Identifier: GPL-2.0
/* userfaultfd as a memory monitor, with the thread that it needs. */
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "unmap.h"

#define RANGES 64

static int fd;
static long unmaps_seen;

static void *listen_for_unmaps(void *unused)
{
	struct uffd_msg message;

	while (read(fd, &message, sizeof(message)) == sizeof(message))
		__atomic_fetch_add(&unmaps_seen, message.event == UFFD_EVENT_UNMAP,
				   __ATOMIC_SEQ_CST);
	return unused;
}

static void watch(char *start)
{
	struct uffdio_register request = {
		.range = { address(start), UNMAPPED_SIZE },
		.mode = UFFDIO_REGISTER_MODE_WP,
	};

	must(!ioctl(fd, UFFDIO_REGISTER, &request));
}

static void unwatch(char *start)
{
	struct uffdio_range range = { address(start), UNMAPPED_SIZE };

	must(!ioctl(fd, UFFDIO_UNREGISTER, &range));
}

/* munmap() returns once the thread has read the event, so the rest is not timed. */
static double watched_unmap(void)
{
	double total = 0;

	for (int i = 0; i < UNMAPS; i++) {
		long before = __atomic_load_n(&unmaps_seen, __ATOMIC_SEQ_CST);

		watch(map_at(gap_in(RANGES)));
		total += timed_unmap(gap_in(RANGES));
		while (__atomic_load_n(&unmaps_seen, __ATOMIC_SEQ_CST) == before)
			sched_yield();
	}
	return total / UNMAPS;
}

/* Each range is a mapping of its own. That is the cheapest case: nothing is split. */
static double watch_singly(void)
{
	return time_each(10, ({
		for (int i = 0; i < RANGES; i++)
			watch(gap_in(i));
		for (int i = 0; i < RANGES; i++)
			unwatch(gap_in(i));
	})) / RANGES;
}

int main(void)
{
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP };
	pthread_t thread;

	fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	must(fd >= 0 && !ioctl(fd, UFFDIO_API, &api));
	must(!pthread_create(&thread, NULL, listen_for_unmaps, NULL));
	anchor(RANGES);
	for (int i = 0; i < RANGES; i++)
		map_at(gap_in(i));
	print_metric("watched", median_of(watched_unmap));
	print_metric("watch", median_of(watch_singly));
	return 0;
}
