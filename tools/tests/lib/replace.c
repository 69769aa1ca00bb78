// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "replace.h"

#define RW (PROT_READ | PROT_WRITE)
#define GUARD_INSTALL 102
#define GUARD_REMOVE 103

static char *unused_addresses(size_t size)
{
	static uintptr_t next = 0x7e8000000000;
	const size_t stride = 4 << 20;

	return (char *)__atomic_fetch_add(&next, (size / stride + 2) * stride, __ATOMIC_RELAXED);
}

/* Memory hooks patch syscall() too, so this makes the call by itself. */
static long raw_call(long number, void *start, size_t size, long third)
{
#ifdef __x86_64__
	__asm__ __volatile__("syscall" : "+a"(number) : "D"(start), "S"(size), "d"(third)
			     : "rcx", "r11", "memory");
	return number;
#else
	return syscall(number, start, size, third);
#endif
}

static void map_private(struct buffer *buffer, int flags)
{
	must(mmap(buffer->start, buffer->size, RW, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0) ==
	     buffer->start);
}

static void attach(struct buffer *buffer, int flags)
{
	int id = shmget(IPC_PRIVATE, buffer->size, 0600);

	must(shmat(id, buffer->start, flags) == buffer->start && !shmctl(id, IPC_RMID, NULL));
}

struct buffer make_buffer(enum memory memory, size_t size)
{
	struct buffer buffer = { unused_addresses(size), size, -1 };

	if (memory == PRIVATE) {
		map_private(&buffer, 0);
	} else if (memory == SYSV) {
		attach(&buffer, 0);
	} else {
		buffer.fd = memfd_create("buffer", 0);
		must(!ftruncate(buffer.fd, size));
		must(mmap(buffer.start, size, RW, MAP_SHARED, buffer.fd, 0) == buffer.start);
	}
	return buffer;
}

bool all_bytes_are(const char *start, size_t size, char value)
{
	return *start == value && !memcmp(start, start + 1, size - 1);
}

long pinned_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	long kibibytes = -1;
	char line[256];

	while (fgets(line, sizeof(line), status) && sscanf(line, "VmPin: %ld", &kibibytes) != 1)
		;
	fclose(status);
	return kibibytes * 1024;
}

static void by_munmap(struct buffer *buffer)
{
	must(!munmap(buffer->start, buffer->size));
	map_private(buffer, 0);
}

static void by_raw_munmap(struct buffer *buffer)
{
	must(!raw_call(SYS_munmap, buffer->start, buffer->size, 0));
	map_private(buffer, 0);
}

static void by_dontneed(struct buffer *buffer)
{
	must(!madvise(buffer->start, buffer->size, MADV_DONTNEED));
}

static void by_raw_dontneed(struct buffer *buffer)
{
	must(!raw_call(SYS_madvise, buffer->start, buffer->size, MADV_DONTNEED));
}

static void by_map_fixed(struct buffer *buffer)
{
	map_private(buffer, MAP_FIXED);
}

static void move_away(struct buffer *buffer, int flags)
{
	must(mremap(buffer->start, buffer->size, buffer->size,
		    MREMAP_MAYMOVE | MREMAP_FIXED | flags,
		    unused_addresses(buffer->size)) != MAP_FAILED);
}

static void by_mremap(struct buffer *buffer)
{
	move_away(buffer, 0);
	map_private(buffer, 0);
}

static void by_dontunmap(struct buffer *buffer)
{
	move_away(buffer, MREMAP_DONTUNMAP);
}

static void by_guard(struct buffer *buffer)
{
	must(!madvise(buffer->start, buffer->size, GUARD_INSTALL));
	must(!madvise(buffer->start, buffer->size, GUARD_REMOVE));
}

static void by_remove(struct buffer *buffer)
{
	must(!madvise(buffer->start, buffer->size, MADV_REMOVE));
}

static void by_truncate(struct buffer *buffer)
{
	must(!ftruncate(buffer->fd, 0) && !ftruncate(buffer->fd, buffer->size));
}

static void by_punch(struct buffer *buffer)
{
	must(!fallocate(buffer->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, buffer->size));
}

static void by_punch_from_child(struct buffer *buffer)
{
	pid_t child = fork();
	int status;

	if (!child) {
		by_punch(buffer);
		_exit(0);
	}
	must(waitpid(child, &status, 0) == child && !status);
}

static void by_remap_file_pages(struct buffer *buffer)
{
	must(!ftruncate(buffer->fd, 2 * buffer->size));
	must(!remap_file_pages(buffer->start, buffer->size, 0, buffer->size / getpagesize(), 0));
}

static void by_shmdt(struct buffer *buffer)
{
	must(!shmdt(buffer->start));
	attach(buffer, 0);
}

static void by_shm_remap(struct buffer *buffer)
{
	attach(buffer, SHM_REMAP);
}

const struct replacement replacements[] = {
	{ "munmap", PRIVATE, by_munmap },
	{ "raw-munmap", PRIVATE, by_raw_munmap },
	{ "dontneed", PRIVATE, by_dontneed },
	{ "raw-dontneed", PRIVATE, by_raw_dontneed },
	{ "map-fixed", PRIVATE, by_map_fixed },
	{ "mremap", PRIVATE, by_mremap },
	{ "dontunmap", PRIVATE, by_dontunmap },
	{ "guard", PRIVATE, by_guard },
	{ "remove", SHARED_FILE, by_remove },
	{ "truncate", SHARED_FILE, by_truncate },
	{ "punch", SHARED_FILE, by_punch },
	{ "punch-from-child", SHARED_FILE, by_punch_from_child },
	{ "remap-file-pages", SHARED_FILE, by_remap_file_pages },
	{ "shmdt", SYSV, by_shmdt },
	{ "shm-remap", SYSV, by_shm_remap },
	{},
};
