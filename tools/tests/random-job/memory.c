// SPDX-License-Identifier: GPL-2.0
#include "lib/operations.h"
#include "memory.h"

static size_t random_size(struct random *random)
{
	return LEAST_SIZE + getpagesize() * random_below(random, LEAST_SIZE / getpagesize() + 1);
}

static const struct replacement *random_replacement(struct random *random)
{
	const struct replacement *chosen;
	size_t count = 0;

	while (replacements[count].name)
		count++;
	do
		chosen = &replacements[random_below(random, count)];
	while (kernel_lacks(chosen));
	return chosen;
}

void free_slot(struct slot *slot)
{
	if (slot->origin == FROM_MALLOC)
		free(slot->buffer.start);
	else if (slot->origin != NOT_ALLOCATED)
		must(!munmap(slot->buffer.start, slot->buffer.size));
	if (slot->origin == FROM_REPLACEMENTS && slot->buffer.fd >= 0)
		must(!close(slot->buffer.fd));
	slot->origin = NOT_ALLOCATED;
}

/* malloc() and mmap() hand out addresses that any thread may just have freed. */
static const char *allocate(struct slot *slot, struct random *random)
{
	struct buffer *buffer = &slot->buffer;

	*buffer = (struct buffer){ .size = random_size(random), .fd = -1 };
	slot->origin = FROM_MALLOC + random_below(random, 3);
	switch (slot->origin) {
	case FROM_MALLOC:
		buffer->start = malloc(buffer->size);
		must(buffer->start);
		return "malloc";
	case FROM_MMAP:
		buffer->start = mmap(NULL, buffer->size, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		must(buffer->start != MAP_FAILED);
		return "mmap";
	default:
		slot->replacement = random_replacement(random);
		*buffer = make_buffer(slot->replacement->memory, buffer->size);
		return "new-addresses";
	}
}

/* Some of the pages that lie wholly inside the buffer. */
static struct target random_pages(const struct buffer *buffer, struct random *random)
{
	size_t page = getpagesize(), skipped = -(uintptr_t)buffer->start % page;
	size_t pages = (buffer->size - skipped) / page, first = random_below(random, pages);

	return (struct target){ .start = buffer->start + skipped + first * page,
				.length = (1 + random_below(random, pages - first)) * page };
}

static const char *discard(struct slot *slot, struct random *random)
{
	static const struct {
		const char *name;
		operation_fn *apply;
	} ways[] = {
		{ "dontneed-part", by_dontneed },
		{ "raw-dontneed-part", by_raw_dontneed },
		{ "map-fixed-part", by_map_fixed },
		{ "lazy-free-part", by_free },
	};
	struct target pages = random_pages(&slot->buffer, random);
	size_t way = random_below(random, sizeof(ways) / sizeof(*ways));

	must(!ways[way].apply(&pages));
	return ways[way].name;
}

static const char *resize(struct slot *slot, struct random *random)
{
	struct buffer *buffer = &slot->buffer;
	size_t size = random_size(random);

	if (slot->origin == FROM_MALLOC)
		buffer->start = realloc(buffer->start, size);
	else
		buffer->start = mremap(buffer->start, buffer->size, size, MREMAP_MAYMOVE);
	must(buffer->start && buffer->start != MAP_FAILED);
	buffer->size = size;
	return slot->origin == FROM_MALLOC ? "realloc" : "resize";
}

/* The pages stay, but the kernel reports them. */
static const char *protect_and_allow(struct slot *slot, struct random *random)
{
	struct target pages = random_pages(&slot->buffer, random);

	must(!mprotect(pages.start, pages.length, PROT_READ));
	must(!mprotect(pages.start, pages.length, PROT_READ | PROT_WRITE));
	return "mprotect";
}

const char *change_at_random(struct slot *slot, struct random *random)
{
	size_t roll = random_below(random, 10);

	if (slot->origin == NOT_ALLOCATED || roll < 2) {
		free_slot(slot);
		return allocate(slot, random);
	}
	if (roll < 5)
		return "reuse";
	if (roll < 6)
		return protect_and_allow(slot, random);
	if (slot->origin == FROM_REPLACEMENTS) {
		slot->replacement->apply(&slot->buffer);
		return slot->replacement->name;
	}
	return roll < 7 ? resize(slot, random) : discard(slot, random);
}
