// SPDX-License-Identifier: BSD-2-Clause
/*
 * own-verbs plain|uct|dmabuf|devx: a rank that also registers memory by itself, as a library with a
 * cache of its own would. Soft-RoCE refuses the last two ways, and this prints how.
 */
#include <infiniband/mlx5dv.h>
#include <mpi.h>
#include <uct/api/uct.h>

#include "lib/must.h"

static void *register_by_uct(void *start, size_t size)
{
	uct_component_h *components;
	uct_md_config_t *settings;
	unsigned int count;
	uct_mem_h region;
	uct_md_h domain;

	must(!uct_query_components(&components, &count));
	for (unsigned int n = 0; n < count; n++) {
		uct_component_attr_t facts = { .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME };

		must(!uct_component_query(components[n], &facts));
		if (strcmp(facts.name, "ib"))
			continue;
		must(!uct_md_config_read(components[n], NULL, NULL, &settings));
		must(!uct_md_open(components[n], "rxe0", settings, &domain));
		must(!uct_md_mem_reg(domain, start, size, UCT_MD_MEM_ACCESS_RMA, &region));
		return region;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static char buffer[4096];
	struct ibv_pd *domain;
	void *region;

	MPI_Init(&argc, &argv);
	must(argc == 2);
	domain = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	if (!strcmp(argv[1], "uct"))
		region = register_by_uct(buffer, sizeof(buffer));
	else if (!strcmp(argv[1], "dmabuf"))
		region = ibv_reg_dmabuf_mr(domain, 0, sizeof(buffer), 0, -1, 0);
	else if (!strcmp(argv[1], "devx"))
		region = mlx5dv_devx_umem_reg(domain->context, buffer, sizeof(buffer), 0);
	else
		region = ibv_reg_mr(domain, buffer, sizeof(buffer), 0);
	puts(region ? "registered" : strerror(errno));
	return MPI_Finalize();
}
