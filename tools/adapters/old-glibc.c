// SPDX-License-Identifier: BSD-2-Clause
/*
 * The functions that our Rust and the unwinder call, and that glibc has added or moved since 2.17.
 *
 * A container's glibc may be that old, and its loader ends every program if a preloaded library
 * asks for a later version. These definitions keep the linker from asking. They are hidden, and
 * replace nobody else's. Their names in C differ, so as not to clash with glibc's headers.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "exports.h"

#define WORDS word a, word b, word c, word d, word e

#define DEFINE(name, result)					\
	OURS word own_##name(WORDS) __asm__(#name);		\
	word own_##name(WORDS)					\
	{							\
		(void)a, (void)b, (void)c, (void)d, (void)e;	\
		return result;					\
	}

/* On 64-bit machines the kernel's struct stat is glibc's. */
DEFINE(stat64, syscall(SYS_newfstatat, AT_FDCWD, a, b, 0))
DEFINE(fstat64, syscall(SYS_fstat, a, b))
DEFINE(statx, syscall(SYS_statx, a, b, c, d, e))
DEFINE(getrandom, syscall(SYS_getrandom, a, b, c))
DEFINE(gettid, syscall(SYS_gettid))

/*
 * Before 2.34 most of these were in libdl and libpthread, which every stack loads. Finding them at
 * each of their rare calls spares all other processes the loading of those two.
 */
#define FIND(name, otherwise)							\
	DEFINE(name, ({								\
		word (*real)(WORDS) = ummunotify_definition(#name);		\
										\
		real ? real(a, b, c, d, e) : (otherwise);			\
	}))

FIND(dlopen, 0)
FIND(dlsym, 0)
FIND(dlclose, 0)
FIND(dlerror, 0)
FIND(pthread_once, EINVAL)
FIND(pthread_key_create, EAGAIN)
FIND(pthread_key_delete, EINVAL)
FIND(pthread_getspecific, 0)
FIND(pthread_setspecific, EINVAL)
/* Without it, a thread's destructors are not run. */
FIND(__cxa_thread_atexit_impl, 0)

/* The start of struct dl_find_object, of which the unwinder reads only the last of these. */
struct object {
	word flags, start, end, link_map, frames;
};

static int find_frames(struct dl_phdr_info *library, size_t size, void *result)
{
	struct object *object = result;
	int is_found = 0;

	(void)size;
	object->frames = 0;
	for (int n = 0; n < library->dlpi_phnum; n++) {
		const Elf64_Phdr *segment = &library->dlpi_phdr[n];
		word start = library->dlpi_addr + segment->p_vaddr;

		is_found |= segment->p_type == PT_LOAD && object->start - start < segment->p_memsz;
		if (segment->p_type == PT_GNU_EH_FRAME)
			object->frames = start;
	}
	return is_found;
}

DEFINE(_dl_find_object, ({
	*(struct object *)b = (struct object){ .start = a };
	dl_iterate_phdr(find_frames, (void *)b) ? 0 : -1;
}))
