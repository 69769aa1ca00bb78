/* SPDX-License-Identifier: BSD-2-Clause */
/* A libfabric domain that has a registration cache: of verbs, or with $MOCK_EFA of efa. */
#ifndef TESTLIB_FABRIC_H
#define TESTLIB_FABRIC_H

#include <rdma/fi_domain.h>

#include "lib/must.h"

static inline struct fid_domain *open_fabric_domain(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	hints->fabric_attr->prov_name = strdup("verbs");
	hints->ep_attr->type = FI_EP_MSG;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_RX_CQ_DATA;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	if (getenv("MOCK_EFA")) {
		hints->fabric_attr->prov_name = strdup("efa");
		hints->ep_attr->type = FI_EP_RDM;
		hints->caps = FI_TAGGED;
		/* The provider caches only for a program that leaves registering to it. */
		hints->domain_attr->mr_mode &= ~FI_MR_LOCAL;
	}
	must(!fi_getinfo(FI_VERSION(1, 18), NULL, NULL, 0, hints, &info));
	must(!fi_fabric(info->fabric_attr, &fabric, NULL) &&
	     !fi_domain(fabric, info, &domain, NULL));
	return domain;
}

#endif
