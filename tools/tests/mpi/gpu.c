// SPDX-License-Identifier: GPL-2.0
/* Two ranks. Each of three buffers of the mock GPU, all at one address, is sent four times. */
#include <mpi.h>

#include "../lib/replace.h"
#include "mock-gpu.h"

#define SIZE (256 << 10)

int main(int argc, char **argv)
{
	char value = 'a';
	void *buffer;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int allocation = 0; allocation < 3; allocation++) {
		must(!hsa_amd_memory_pool_allocate(0, SIZE, 0, &buffer));
		for (int send = 0; send < 4; send++, value++) {
			memset(behind(buffer), rank ? 0 : value, SIZE);
			if (rank)
				MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
					 MPI_STATUS_IGNORE);
			else
				MPI_Send(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
			must(all_bytes_are(behind(buffer), SIZE, value));
			MPI_Barrier(MPI_COMM_WORLD);
		}
		must(!hsa_amd_memory_pool_free(buffer));
	}
	printf("registered %ld times\n", gpu_registrations);
	return MPI_Finalize();
}
