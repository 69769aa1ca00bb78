// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded into MPICH's ranks, to do what mpi_yield_when_idle does for Open MPI. A rank that waits
 * would otherwise spin through its whole time slice, while its peer and soft-RoCE need the CPU.
 */
#include <dlfcn.h>
#include <sched.h>
#include <ucp/api/ucp.h>

unsigned int ucp_worker_progress(ucp_worker_h worker)
{
	static __thread __typeof__(ucp_worker_progress) *own;
	unsigned int events;

	if (!own)
		own = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
	events = own(worker);
	if (!events)
		sched_yield();
	return events;
}
