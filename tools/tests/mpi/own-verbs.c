// SPDX-License-Identifier: BSD-2-Clause
/*
 * own-verbs plain|dmabuf|devx: a rank that also registers memory by itself, as a library with a
 * cache of its own would. Soft-RoCE refuses the last two ways, and this prints how.
 */
#include <infiniband/mlx5dv.h>
#include <mpi.h>
#include <string.h>

#include "lib/must.h"

int main(int argc, char **argv)
{
	static char buffer[4096];
	struct ibv_pd *domain;
	void *region;

	MPI_Init(&argc, &argv);
	must(argc == 2);
	domain = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	if (!strcmp(argv[1], "dmabuf"))
		region = ibv_reg_dmabuf_mr(domain, 0, sizeof(buffer), 0, -1, 0);
	else if (!strcmp(argv[1], "devx"))
		region = mlx5dv_devx_umem_reg(domain->context, buffer, sizeof(buffer), 0);
	else
		region = ibv_reg_mr(domain, buffer, sizeof(buffer), 0);
	puts(region ? "registered" : strerror(errno));
	return MPI_Finalize();
}
