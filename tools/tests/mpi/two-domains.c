// SPDX-License-Identifier: BSD-2-Clause
/* libfabric names a registration only by its range. Run this under `ummunotify run`. */
#include <pthread.h>

#include "../lib/fabric.h"
#include "../lib/registrations.h"
#include "../lib/replace.h"

#define SIZE 65536

static struct fid_domain *first, *second;
static char *raced;

static bool misses(struct fid_domain *domain, char *start)
{
	long before = registrations.count;
	struct fid_mr *region;

	must(!fi_mr_reg(domain, start, SIZE, FI_SEND | FI_RECV, 0, 0, 0, &region, NULL));
	must(!fi_close(&region->fid));
	return registrations.count > before;
}

static void *register_in_first(void *start)
{
	must(misses(first, start));
	return NULL;
}

/* Between the second domain's pin and its subscription. */
static void replace_and_overtake(void)
{
	pthread_t thread;

	must(!madvise(raced, SIZE, MADV_DONTNEED));
	must(!pthread_create(&thread, NULL, register_in_first, raced) &&
	     !pthread_join(thread, NULL));
}

int main(void)
{
	char *shared = make_buffer(PRIVATE, SIZE).start, *freed = make_buffer(PRIVATE, SIZE).start;
	struct fid_mr *empty;
	long with_both;

	first = open_fabric_domain();
	second = open_fabric_domain();
	/* This is no reason for --strict to stop the process. */
	must(!fi_mr_reg(first, shared + SIZE + 8192, 0, FI_SEND, 0, 0, 0, &empty, NULL));

	must(misses(first, shared) && misses(second, shared));
	must(!misses(first, shared) && !misses(second, shared));
	must(!madvise(shared, SIZE, MADV_DONTNEED));
	/* The second one's dead entry must not pass on the first one's new watch. */
	must(misses(first, shared) && misses(second, shared));
	must(!misses(first, shared) && !misses(second, shared));

	raced = memset(make_buffer(PRIVATE, SIZE).start, 1, SIZE);
	registrations.after_pin = replace_and_overtake;
	must(misses(second, raced) && misses(second, raced));

	/* A dead entry is unpinned even if every lookup hits. */
	must(misses(first, freed) && !misses(first, freed));
	with_both = pinned_bytes();
	must(!munmap(freed, SIZE));
	must(!misses(first, shared) && pinned_bytes() < with_both);
	return 0;
}
