// SPDX-License-Identifier: GPL-2.0
/* Two ranks: ping-pong of a small and a large message, and a loop of allocate, send and free. */
#include <mpi.h>

#include "lib/must.h"
#include "measure.h"

#define LARGE (256 << 10)

static char steady[LARGE];
static int rank;

static void pass(char *buffer, int size, int sender)
{
	if (rank == sender)
		MPI_Send(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
	else
		MPI_Recv(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static double small(void)
{
	return time_each(100, pass(steady, 8, step % 2));
}

static double large(void)
{
	return time_each(10, pass(steady, LARGE, step % 2));
}

static void pass_a_new_buffer(int sender)
{
	char *buffer =
		mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	pass(memset(buffer, rank == sender, LARGE), LARGE, sender);
	must(buffer[LARGE - 1] && !munmap(buffer, LARGE));
}

static double loop(void)
{
	return time_each(10, pass_a_new_buffer(step % 2));
}

int main(int argc, char **argv)
{
	static const char *const names[] = { "small", "large", "loop" };
	double times[3];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	times[0] = median_of(small);
	times[1] = median_of(large);
	times[2] = median_of(loop);
	for (int i = 0; i < 3 && !rank; i++)
		print_metric(names[i], times[i]);
	return MPI_Finalize();
}
