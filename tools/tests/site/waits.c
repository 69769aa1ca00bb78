// SPDX-License-Identifier: GPL-2.0
/* An MPI job that runs until it is killed. Each rank makes the file ready-HOST once it is up. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	char host[64], name[80];

	MPI_Init(NULL, NULL);
	if (gethostname(host, sizeof(host)))
		return 1;
	snprintf(name, sizeof(name), "ready-%s", host);
	if (creat(name, 0644) < 0)
		return 1;
	for (;;)
		pause();
}
