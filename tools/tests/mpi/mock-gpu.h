/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MPI_MOCK_GPU_H
#define MPI_MOCK_GPU_H

#include <stddef.h>
#include <stdint.h>

#define GPU_ROOM (2 << 20)

extern long gpu_registrations;

int hsa_amd_memory_pool_allocate(uint64_t pool, size_t size, uint32_t flags, void **buffer);
int hsa_amd_memory_pool_free(void *buffer);
/* Where the CPU can reach the byte that the GPU has at this address. */
char *behind(const void *address);

#endif
