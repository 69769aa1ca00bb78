// SPDX-License-Identifier: GPL-2.0
/*
 * An extension, as Python loads it, that makes a window as it is loaded. With SERIAL it has
 * do-nothing functions of its own in the place of MPI's. Without either macro, this is the host.
 */
#include <dlfcn.h>

#include "lib/must.h"

#if defined(SERIAL)
static int calls;

int MPI_Win_create(void)
{
	return ++calls;
}

int MPI_Win_free(void)
{
	return ++calls;
}

static __attribute__((constructor)) void work(void)
{
	must(MPI_Win_create() == 1 && MPI_Win_free() == 2);
	puts("serial");
}
#elif defined(PARALLEL)
#include <mpi.h>

static __attribute__((constructor)) void work(void)
{
	MPI_Win window = MPI_WIN_NULL;
	void *memory;

	MPI_Init(NULL, NULL);
	must(!MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window));
	must(window != MPI_WIN_NULL && !MPI_Win_free(&window) && window == MPI_WIN_NULL);
	MPI_Finalize();
	puts("parallel");
}
#else
int main(int argc, char **argv)
{
	for (int n = 1; n < argc; n++)
		must(dlopen(argv[n], RTLD_LAZY | RTLD_LOCAL));
	return 0;
}
#endif
