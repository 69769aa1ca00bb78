// SPDX-License-Identifier: GPL-2.0
/* probes NAME...: prints which functions seem to be there, in a program that has no stack. */
#include <dlfcn.h>
#include <stdio.h>

#define WEAK(name) static char name##_here __attribute__((weakref(#name)))

/* Those that a real library may lack, and those by which programs tell whether they have one. */
WEAK(MPI_Init);
WEAK(MPI_Finalize);
WEAK(MPI_Win_create_c);
WEAK(MPI_Win_allocate_c);
WEAK(fi_open);
WEAK(ibv_get_device_list);
WEAK(ibv_reg_mr_ex);

int main(int argc, char **argv)
{
	printf("weak MPI: %p %p %p %p\n", &MPI_Init_here, &MPI_Finalize_here,
	       &MPI_Win_create_c_here, &MPI_Win_allocate_c_here);
	printf("weak others: %p %p %p\n", &fi_open_here, &ibv_get_device_list_here,
	       &ibv_reg_mr_ex_here);
	for (int n = 1; n < argc; n++)
		printf("dlsym %s: %d\n", argv[n], !!dlsym(RTLD_DEFAULT, argv[n]));
	return 0;
}
