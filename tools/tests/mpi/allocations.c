// SPDX-License-Identifier: GPL-2.0
/* allocations PLUGIN: has a stale hit, and prints how often its thread has asked for memory. */
#include <dlfcn.h>

#include "../lib/replace.h"
#include "plugin.h"

#define SIZE (256 << 10)

static __thread long requests;

__typeof__(malloc) __libc_malloc;
__typeof__(calloc) __libc_calloc;
__typeof__(realloc) __libc_realloc;

void *malloc(size_t size)
{
	requests++;
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	requests++;
	return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
	requests++;
	return __libc_realloc(block, size);
}

void while_loading(const struct plugin *)
{
}

int main(int argc, char **argv)
{
	const struct plugin *stack = argc == 2 ? dlsym(dlopen(argv[1], RTLD_NOW), "plugin") : NULL;
	const struct replacement *how = replacements;
	struct buffer buffer = make_buffer(PRIVATE, SIZE);
	void *domain;

	must(stack);
	while (strcmp(how->name, "raw-dontneed"))
		how++;
	domain = stack->begin();
	for (int round = 0; round < 3; round++) {
		use_once(stack, domain, memset(buffer.start, 1, SIZE), SIZE);
		how->apply(&buffer);
	}
	printf("%ld allocations\n", requests);
	return 0;
}
