// SPDX-License-Identifier: GPL-2.0
/*
 * SEAL, RECHECK and COMPARE give back every reference that they take, to each kind of page. The
 * counts are read from /proc/kcore, whose VMCOREINFO note says where the kernel keeps them.
 */
#include <elf.h>
#include <signal.h>

#include "lib/fixture.h"
#include "lib/memory.h"
#include "lib/pin.h"

#define ROUNDS 100
/* The kernel holds a reference for a while when it batches pages, and everyone maps zero pages. */
#define NOISE 10

static Elf64_Phdr segment(int core, unsigned int index)
{
	Elf64_Ehdr file;
	Elf64_Phdr header;

	must(pread(core, &file, sizeof(file), 0) == sizeof(file) && index < file.e_phnum);
	must(pread(core, &header, sizeof(header), file.e_phoff + index * sizeof(header)) > 0);
	return header;
}

static uint64_t kernel_word(int core, uint64_t at, size_t size)
{
	uint64_t word = 0;

	for (unsigned int index = 1;; index++) {
		Elf64_Phdr part = segment(core, index);

		if (at - part.p_vaddr < part.p_memsz) {
			must(pread(core, &word, size, part.p_offset + at - part.p_vaddr) > 0);
			return word;
		}
	}
}

/* The first segment holds the notes. */
static uint64_t kernel_fact(int core, const char *label, int base)
{
	Elf64_Phdr notes = segment(core, 0);
	char *text = calloc(notes.p_filesz + 1, 1), *line;
	uint64_t fact;

	must(text && pread(core, text, notes.p_filesz, notes.p_offset) > 0);
	line = memmem(text, notes.p_filesz, label, strlen(label));
	must_hold(line, label, __FILE__, __LINE__);
	fact = strtoull(line + strlen(label), NULL, base);
	free(text);
	return fact;
}

static uint64_t frame_of(const char *page)
{
	int map = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	must(pread(map, &entry, 8, address(page) / PAGE * 8) == 8 && entry >> 63);
	close(map);
	return entry & ((1ULL << 55) - 1);
}

/* As page_ref_count(pfn_to_page()), for a small page or the start of a huge one. */
static int references(int core, const char *page)
{
	uint64_t frame = frame_of(page), size = kernel_fact(core, "SIZE(mem_section)=", 10);
	uint64_t section = frame * PAGE >> kernel_fact(core, "NUMBER(SECTION_SIZE_BITS)=", 10);
	uint64_t at = kernel_fact(core, "SYMBOL(mem_section)=", 16), per_root = PAGE / size;

	at = kernel_word(core, at + section / per_root * 8, 8) + section % per_root * size;
	at += kernel_fact(core, "OFFSET(mem_section.section_mem_map)=", 10);
	/* The low bits are flags. */
	at = (kernel_word(core, at, 8) & -PAGE) + frame * kernel_fact(core, "SIZE(page)=", 10);
	return kernel_word(core, at + kernel_fact(core, "OFFSET(page._refcount)=", 10), 4);
}

/* Returns how many references the first page has gained. */
static int seal_and_compare(struct client *client, char *start, size_t length, bool can_discard)
{
	int core = open("/proc/kcore", O_RDONLY), before;
	uint64_t frame;
	struct pins pins;

	must(!read_raises(start, SIGBUS));
	frame = frame_of(start);
	before = references(core, start);
	/* This shows that the count is the right one, and keeps the page from being moved. */
	open_pins(&pins, 2 * NOISE);
	for (int slot = 0; slot < 2 * NOISE; slot++)
		must(!hold_for_reading(&pins, slot, start, PAGE));
	must(abs(references(core, start) - before - 2 * NOISE) < NOISE);

	before = references(core, start);
	for (int round = 0; round < ROUNDS; round++) {
		struct ummunotify_watch watch = add_watch(client, start, length, 1, 0);

		must(!seal(client, 1, 0) && !compare(client, 1, start, length));
		/* A page that is not mapped is looked up by another call of the kernel's. */
		if (can_discard) {
			discard(start, length);
			must(!recheck(client, &watch));
		}
		remove_watch(client, 1);
	}
	must(frame_of(start) == frame);
	return references(core, start) - before;
}

FIXTURE(page) { struct client client; };

FIXTURE_SETUP(page)
{
	if (access("/proc/kcore", R_OK))
		SKIP(return, "this kernel does not show its memory in /proc/kcore");
	open_ring(CLIENT, 0);
}

FIXTURE_TEARDOWN(page) {}

#define TEST_WRITTEN(kind, pages, can_discard) \
	TEST_F(page, kind##_page_is_given_back) \
	{ \
		struct memory memory; \
		\
		create_memory(&memory, MEMORY_##kind, NULL, HUGE_PAGE); \
		fill_memory(&memory); \
		EXPECT_GT(NOISE, abs(seal_and_compare(CLIENT, memory.start, (pages) * PAGE, \
						      can_discard))); \
	}

TEST_WRITTEN(private, 1, false)
TEST_WRITTEN(thp, 2, false)
TEST_WRITTEN(hugetlb, 2, false)
TEST_WRITTEN(shared_hugetlb, 2, false)
TEST_WRITTEN(shmem, 1, true)
TEST_WRITTEN(file, 1, false)
TEST_WRITTEN(shared_file, 1, true)
TEST_WRITTEN(sysv, 1, true)

TEST_F(page, zero_page_is_given_back)
{
	struct memory memory;

	create_memory(&memory, MEMORY_private, NULL, HUGE_PAGE);
	EXPECT_GT(NOISE, abs(seal_and_compare(CLIENT, memory.start, PAGE, true)));
}

TEST_F(page, huge_zero_page_is_given_back)
{
	struct memory memory;

	create_memory(&memory, MEMORY_thp, NULL, HUGE_PAGE);
	EXPECT_GT(NOISE, abs(seal_and_compare(CLIENT, memory.start, HUGE_PAGE, true)));
	EXPECT_EQ(frame_of(memory.start) + 1, frame_of(memory.start + PAGE));
}

TEST_F(page, counter_page_is_given_back)
{
	EXPECT_GT(NOISE, abs(seal_and_compare(CLIENT, (char *)self->client.counter, PAGE, true)));
}

TEST_HARNESS_MAIN
