# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Settings with which a plain mpirun or srun sends Open MPI's data through soft-RoCE, as a site's
# own would for its network. tools/tests/mpi/mpi-on gives the reasons for them.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_mpi_yield_when_idle=1

# For one node. The verbs provider cannot connect those of two-nodes.
over_libfabric() {
	export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
	export FI_UNIVERSE_SIZE=4 FI_VERBS_IFACE=d0 OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_btl=self
	export OMPI_MCA_mtl_ofi_provider_include='verbs;ofi_rxm'
}

# For two nodes. The uct transfer layer uses Open MPI's own cache.
over_uct() {
	export UCX_IB_GID_INDEX=1 UCX_IB_ASYNC_EVENTS=n UCX_UD_VERBS_ETH_DGID_CHECK=n
	export UCX_WARN_UNUSED_ENV_VARS=n OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,uct
	export OMPI_MCA_btl_uct_memory_domains=rxe0 OMPI_MCA_btl_uct_transports=rc_verbs,ud_verbs
}
