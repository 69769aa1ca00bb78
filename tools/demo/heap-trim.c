// SPDX-License-Identifier: BSD-2-Clause
/*
 * A correct MPI program. Each rank passes arrays to its neighbour, takes them from malloc() and
 * gives them back with free(). The sizes vary, so the C library grows and trims its heap.
 *
 * `make demo` runs it, and so does `ummunotify check --job`, which reads its last line.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 30
#define SMALLEST 80000

/* Returns whether the array that arrived was the one that was sent. */
static int pass_on(int round, int rank, int ranks)
{
	int count = SMALLEST * (1 + round % 5), intact = 1, index;
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
	int *sent = malloc(count * sizeof(*sent)), *received = malloc(count * sizeof(*received));

	if (!sent || !received)
		MPI_Abort(MPI_COMM_WORLD, 1);
	for (index = 0; index < count; index++) {
		sent[index] = round * ranks + rank;
		received[index] = -1;
	}
	MPI_Sendrecv(sent, count, MPI_INT, next, 0, received, count, MPI_INT, previous, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	for (index = 0; index < count; index++)
		intact &= received[index] == round * ranks + previous;
	free(sent);
	free(received);
	return intact;
}

int main(int argc, char **argv)
{
	int rank, ranks, round, wrong = 0, all_wrong;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (round = 0; round < ROUNDS; round++)
		wrong += !pass_on(round, rank, ranks);
	MPI_Reduce(&wrong, &all_wrong, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d of %d transfers delivered wrong data\n", all_wrong, ROUNDS * ranks);
	MPI_Finalize();
	return 0;
}
