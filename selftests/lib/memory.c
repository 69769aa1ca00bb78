// SPDX-License-Identifier: GPL-2.0
#include "memory.h"

static int create_file(enum memory_kind kind)
{
	switch (kind) {
	case MEMORY_shared_hugetlb:
		return memfd_create("huge", MFD_HUGETLB);
	case MEMORY_shmem:
		return memfd_create("small", 0);
	default:
		return open("/tmp", O_TMPFILE | O_RDWR, 0600);
	}
}

void create_memory(struct memory *memory, enum memory_kind kind, char *start, size_t length)
{
	if (!start) {
		start = reserve(length + HUGE_PAGE);
		start += -address(start) % HUGE_PAGE;
	}
	*memory = (struct memory){ kind, start, length, -1 };
	if (kind >= MEMORY_shared_hugetlb && kind <= MEMORY_shared_file) {
		memory->fd = create_file(kind);
		must(memory->fd >= 0 && !ftruncate(memory->fd, length));
	}
	map_memory(memory);
}

void map_memory(struct memory *memory)
{
	static const int flags[] = {
		[MEMORY_private] = MAP_PRIVATE | MAP_ANONYMOUS,
		[MEMORY_thp] = MAP_PRIVATE | MAP_ANONYMOUS,
		[MEMORY_hugetlb] = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB,
		[MEMORY_shared_hugetlb] = MAP_SHARED,
		[MEMORY_shmem] = MAP_SHARED,
		[MEMORY_file] = MAP_PRIVATE,
		[MEMORY_shared_file] = MAP_SHARED,
	};

	if (memory->kind == MEMORY_sysv) {
		struct target all = part_of(memory, 0, memory->length, NULL);

		must(!by_shm_remap(&all));
		return;
	}
	must(mmap(memory->start, memory->length, PROT_READ | PROT_WRITE,
		  flags[memory->kind] | MAP_FIXED, memory->fd, 0) == memory->start);
	if (memory->kind <= MEMORY_thp)
		must(!madvise(memory->start, memory->length,
			      memory->kind == MEMORY_thp ? MADV_HUGEPAGE : MADV_NOHUGEPAGE));
}

void fill_memory(struct memory *memory)
{
	for (size_t offset = 0; offset < memory->length; offset += PAGE)
		memory->start[offset] = 1;
	if (memory->kind == MEMORY_thp)
		must(read_number("/proc/self/smaps_rollup", "AnonHugePages:") * 1024 >=
		     (long long)memory->length);
}

struct target part_of(const struct memory *memory, size_t offset, size_t length, char *aside)
{
	return (struct target){ memory->start + offset, length, offset, memory->length, memory->fd,
				aside };
}
