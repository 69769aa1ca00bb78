// SPDX-License-Identifier: BSD-2-Clause
/* Asks to import a monitor into libfabric, as Open MPI does. */
#include <rdma/fabric.h>
#include <stdio.h>

int main(void)
{
	struct fid *cache;

	puts(fi_open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL) ? "refused" : "let");
	return 0;
}
