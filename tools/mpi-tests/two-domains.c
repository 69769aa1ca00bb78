// SPDX-License-Identifier: BSD-2-Clause
/* libfabric names a registration only by its range. Run this under `ummunotify run`. */
#include <sched.h>

#include "../testlib/fabric.h"
#include "../testlib/registrations.h"
#include "../testlib/replace.h"

#define SIZE 65536

static bool misses(struct fid_domain *domain, char *start)
{
	long before = registrations.count;
	struct fid_mr *region;

	must(!fi_mr_reg(domain, start, SIZE, FI_SEND | FI_RECV, 0, 0, 0, &region, NULL));
	must(!fi_close(&region->fid));
	return registrations.count > before;
}

int main(void)
{
	struct fid_domain *first = open_fabric_domain(), *second = open_fabric_domain();
	char *shared = make_buffer(PRIVATE, SIZE).start, *freed = make_buffer(PRIVATE, SIZE).start;
	long with_both;

	must(misses(first, shared) && misses(second, shared));
	must(!misses(first, shared) && !misses(second, shared));
	must(!madvise(shared, SIZE, MADV_DONTNEED));
	/* The second one's dead entry must not pass on the first one's new watch. */
	must(misses(first, shared) && misses(second, shared));
	must(!misses(first, shared) && !misses(second, shared));

	/* A dead entry is unpinned even if every lookup hits. */
	must(misses(first, freed));
	with_both = pinned_bytes();
	must(!munmap(freed, SIZE));
	alarm(60);
	while (pinned_bytes() == with_both)
		must(!misses(first, shared) && !sched_yield());
	return 0;
}
