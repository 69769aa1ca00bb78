// SPDX-License-Identifier: BSD-2-Clause
/*
 * Preloaded into MPICH's ranks. Its MPI_Finalize() lets one rank exit while the other's UCX still
 * waits for it to answer, and on soft-RoCE that rank then spins for ever, with or without
 * ummunotify. The jobs under Open MPI do go through these calls.
 */
#define UNUSED __attribute__((unused))

void ucp_worker_destroy(UNUSED void *worker)
{
}

void ucp_cleanup(UNUSED void *context)
{
}
