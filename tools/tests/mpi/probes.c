// SPDX-License-Identifier: GPL-2.0
/* probes NAME...: prints which functions seem to be there, in a program that has no stack. */
#include <dlfcn.h>
#include <stdio.h>

/* Those that a real library may lack, and those by which programs tell whether they have one. */
#define WEAK(name) ({						\
	extern char name[] __attribute__((weak));		\
	printf("weak %s: %d\n", #name, !!name);			\
})

int main(int argc, char **argv)
{
	WEAK(MPI_Init);
	WEAK(MPI_Initialized);
	WEAK(MPI_Finalize);
	WEAK(MPI_Win_create_c);
	WEAK(MPI_Win_allocate_c);
	WEAK(ibv_get_device_list);
	WEAK(ibv_reg_mr_ex);
	WEAK(ibv_reg_dmabuf_mr);
	WEAK(fi_open);
	for (int n = 1; n < argc; n++)
		printf("dlsym %s: %d\n", argv[n], !!dlsym(RTLD_DEFAULT, argv[n]));
	return 0;
}
