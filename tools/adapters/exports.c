// SPDX-License-Identifier: BSD-2-Clause
/*
 * All that the adapters export.
 *
 * A stand-in is a hidden version of a stack's symbol. The loader binds linked calls to it, but
 * dlsym() does not find it, so a program that probes for a function gets the answer that it gets
 * alone. Each passes its arguments on to Rust as words, and some add who called them.
 */
#include "exports.h"

#define CALLER ((word)__builtin_return_address(0))

#define WORDS_1 word a
#define WORDS_2 WORDS_1, word b
#define WORDS_3 WORDS_2, word c
#define WORDS_4 WORDS_3, word d
#define WORDS_5 WORDS_4, word e
#define WORDS_6 WORDS_5, word f
#define WORDS_7 WORDS_6, word g
#define WORDS_10 WORDS_7, word h, word i, word j
#define PASS_1 a
#define PASS_2 PASS_1, b
#define PASS_3 PASS_2, c
#define PASS_4 PASS_3, d
#define PASS_5 PASS_4, e
#define PASS_6 PASS_5, f
#define PASS_7 PASS_6, g
#define PASS_10 PASS_7, h, i, j

#define DEFINE(label, name, version, count)				\
	__asm__(".symver stand_in_" #label ", " #name "@" #version);	\
	word stand_in_##label(WORDS_##count)

#define FORWARD_AS(label, name, version, count)		\
	OURS word ummunotify_##name(WORDS_##count);	\
	DEFINE(label, name, version, count) { return ummunotify_##name(PASS_##count); }

#define FORWARD(name, version, count) FORWARD_AS(name, name, version, count)

#define WITH_CALLER(name, version, count)				\
	OURS word ummunotify_##name(WORDS_##count, word caller);	\
	DEFINE(name, name, version, count) { return ummunotify_##name(PASS_##count, CALLER); }

WITH_CALLER(ibv_alloc_pd, IBVERBS_1.1, 1)
FORWARD(ibv_dealloc_pd, IBVERBS_1.1, 1)
FORWARD(ibv_close_device, IBVERBS_1.1, 1)
FORWARD(ibv_reg_mr, IBVERBS_1.1, 4)
FORWARD(ibv_reg_mr_iova, IBVERBS_1.7, 5)
FORWARD(ibv_reg_mr_iova2, IBVERBS_1.8, 5)
FORWARD(ibv_reg_dmabuf_mr, IBVERBS_1.12, 6)
FORWARD(ibv_reg_mr_ex, IBVERBS_1.15, 2)
FORWARD(ibv_rereg_mr, IBVERBS_1.1, 6)
FORWARD(ibv_dereg_mr, IBVERBS_1.1, 1)

/* What libibverbs' drivers pin with, in the releases that are known to take these arguments. */
#define DRIVER_CALLS(release)								\
	FORWARD_AS(pin_##release, ibv_cmd_reg_mr, IBVERBS_PRIVATE_##release, 10)	\
	FORWARD_AS(unpin_##release, ibv_cmd_dereg_mr, IBVERBS_PRIVATE_##release, 1)	\
	FORWARD_AS(end_##release, ibv_cmd_dealloc_pd, IBVERBS_PRIVATE_##release, 1)

DRIVER_CALLS(22)
DRIVER_CALLS(25)
DRIVER_CALLS(33)
DRIVER_CALLS(34)
DRIVER_CALLS(57)
DRIVER_CALLS(59)
DRIVER_CALLS(65)

WITH_CALLER(fi_fabric, FABRIC_1.1, 3)
WITH_CALLER(fi_open, FABRIC_1.5, 7)

WITH_CALLER(mca_rcache_base_module_create, FIRST, 3)

WITH_CALLER(ucs_rcache_create, FIRST, 4)
WITH_CALLER(ucs_rcache_destroy, FIRST, 1)
FORWARD(ucs_rcache_get, FIRST, 7)
WITH_CALLER(ucs_pgtable_lookup, FIRST, 2)
WITH_CALLER(ucs_pgtable_remove, FIRST, 2)
WITH_CALLER(ucm_set_event_handler, FIRST, 4)
WITH_CALLER(uct_md_open, FIRST, 4)
WITH_CALLER(ucp_init_version, FIRST, 5)
FORWARD(ucp_mem_map, FIRST, 3)
FORWARD(ucp_mem_unmap, FIRST, 2)

/*
 * MPI's error handlers may throw or jump, so the real functions are called from here, with no frame
 * of Rust's in between. A window is an integer in MPICH and a pointer in Open MPI, and the low 32
 * bits of either will do as its name.
 */

/* MPI_ERR_OTHER in MPICH, and an error in any MPI. */
#define NO_MPI 15
#define AT(type, address) ((address) ? *(type *)(address) : 0)

#define MPI_CALL(name, count, makes, body)						\
	DEFINE(name, name, FIRST, count)						\
	{										\
		int (*real)(WORDS_##count) = ummunotify_mpi_function(#name, CALLER, makes); \
											\
		return real ? (body) : NO_MPI;						\
	}

/* Fortran's bindings and profilers call the second name. */
#define BOTH_NAMES(name, count, makes, body)	\
	MPI_CALL(name, count, makes, body)	\
	MPI_CALL(P##name, count, makes, body)

#define ATTACHING(name, count, makes, window, start, size)			\
	BOTH_NAMES(name, count, makes, ({					\
		uint64_t since = ummunotify_before_attaching();			\
		int failure = real(PASS_##count);				\
										\
		if (failure)							\
			ummunotify_after_attaching(since, 0, 0, 0);		\
		else								\
			ummunotify_after_attaching(since, window, start, size);	\
		failure;							\
	}))

#define AFTER(first, name, count) BOTH_NAMES(name, count, 0, (first, real(PASS_##count)))

ATTACHING(MPI_Win_create, 6, 1, AT(uint32_t, f), a, b)
ATTACHING(MPI_Win_allocate, 6, 1, AT(uint32_t, f), AT(word, e), a)
ATTACHING(MPI_Win_attach, 3, 0, a, b, c)
AFTER(ummunotify_before_detaching(a, b, b), MPI_Win_detach, 2)
AFTER(ummunotify_before_detaching(AT(uint32_t, a), 0, UINTPTR_MAX), MPI_Win_free, 1)
AFTER(ummunotify_before_synchronising(b), MPI_Win_fence, 2)
AFTER(ummunotify_before_synchronising(c), MPI_Win_post, 3)
AFTER(ummunotify_before_synchronising(a), MPI_Win_wait, 1)
AFTER(ummunotify_before_synchronising(d), MPI_Win_lock, 4)
AFTER(ummunotify_before_synchronising(b), MPI_Win_lock_all, 2)
AFTER(ummunotify_before_synchronising(a), MPI_Win_sync, 1)

/* The rest can be seen. Every process has a getenv() already. */
char *getenv(const char *name)
{
	return ummunotify_getenv(name, CALLER);
}

/*
 * AddressSanitizer refuses to run behind a preloaded library, which might replace the allocator.
 * ASAN_OPTIONS is still read after this.
 */
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

static __attribute__((constructor)) void at_start(void)
{
	ummunotify_at_start();
}

static __attribute__((destructor)) void at_exit(void)
{
	ummunotify_at_exit();
}
