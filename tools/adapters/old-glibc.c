// SPDX-License-Identifier: BSD-2-Clause
/*
 * The functions that our Rust calls, and that glibc has added or moved since 2.17.
 *
 * A container's glibc may be that old, and its loader ends every program if a preloaded library
 * asks for a later version. These definitions keep the linker from asking. They are hidden, and
 * replace nobody else's. Their names in C differ, so as not to clash with glibc's headers.
 */
#include <errno.h>
#include <fcntl.h>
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
FIND(pthread_key_create, EAGAIN)
FIND(pthread_key_delete, EINVAL)
FIND(pthread_getspecific, 0)
FIND(pthread_setspecific, EINVAL)
/* Without it, a thread's destructors are not run. */
FIND(__cxa_thread_atexit_impl, 0)
