// SPDX-License-Identifier: BSD-2-Clause
/* A rank that also registers memory by itself, as a library with a cache of its own would. */
#include <infiniband/verbs.h>
#include <mpi.h>

#include "lib/must.h"

int main(int argc, char **argv)
{
	static char buffer[4096];
	struct ibv_pd *domain;

	MPI_Init(&argc, &argv);
	domain = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	must(ibv_reg_mr(domain, buffer, sizeof(buffer), 0));
	return MPI_Finalize();
}
