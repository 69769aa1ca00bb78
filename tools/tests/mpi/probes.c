// SPDX-License-Identifier: GPL-2.0
/* probes NAME...: prints which functions seem to be there, in a program that has no stack. */
#include <dlfcn.h>
#include <stdio.h>

/* Those that a real library may lack, and those by which programs tell whether they have one. */
#define EACH_NAME(apply)							\
	apply(MPI_Init) apply(MPI_Initialized) apply(MPI_Finalize)		\
	apply(MPI_Win_create_c) apply(MPI_Win_allocate_c) apply(fi_open)	\
	apply(ibv_get_device_list) apply(ibv_reg_mr_ex) apply(ibv_reg_dmabuf_mr)

#define REFER(name) static char weak_##name __attribute__((weakref(#name)));
#define PRINT(name) printf("weak %s: %d\n", #name, !!&weak_##name);

EACH_NAME(REFER)

int main(int argc, char **argv)
{
	EACH_NAME(PRINT)
	for (int n = 1; n < argc; n++)
		printf("dlsym %s: %d\n", argv[n], !!dlsym(RTLD_DEFAULT, argv[n]));
	return 0;
}
