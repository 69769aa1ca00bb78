// SPDX-License-Identifier: GPL-2.0
/*
 * bench-patterns COUNT: the cache's own costs in patterns that could make them grow with COUNT.
 * The backend only counts, so that the cost of pinning hides nothing.
 */
#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <ummunotify.h>
#include <unistd.h>

#include "lib/must.h"
#include "measure.h"

#define PAGE ((size_t)getpagesize())
#define CHUNK (64L << 10)
#define IN_FLIGHT 16

static struct ummunotify_cache *cache;
static size_t count, registered;

static int count_in(void *context, void *start, size_t length, uint32_t access, void **made)
{
	*(size_t *)context += length;
	*made = start;
	return access ? EINVAL : 0;
}

static void count_out(void *context, void *made)
{
	must(context && made);
}

static void reopen(size_t max_entries, size_t max_bytes)
{
	struct ummunotify_backend backend = { &registered, count_in, count_out };
	struct ummunotify_cache_options options = {
		.flags = UMMUNOTIFY_CACHE_STRICT,
		.max_entries = max_entries,
		.max_bytes = max_bytes,
	};

	must(!cache || !ummunotify_cache_close(cache));
	must(!ummunotify_cache_open(&backend, &options, &cache));
	registered = 0;
}

static char *reserve(size_t size)
{
	char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(start != MAP_FAILED);
	return start;
}

static void use(char *start, size_t size)
{
	struct ummunotify_handle handle;

	must(!ummunotify_cache_get(cache, start, size, 0, &handle));
	must(!ummunotify_handle_release(&handle));
}

static void use_pages(char *start, size_t pages, size_t stride)
{
	for (size_t i = 0; i < pages; i++)
		use(start + i * stride, PAGE);
}

/* The dearest of some misses, each on a new page. */
static double worst_miss(void)
{
	char *fresh = reserve(100 * PAGE);
	double worst = 0;

	for (int i = 0; i < 100; i++) {
		double time = time_each(1, use(fresh + i * PAGE, PAGE));

		worst = time > worst ? time : worst;
	}
	return worst;
}

static void chunks_that_share_pages(void)
{
	char *buffer = reserve(count * CHUNK + PAGE) + 16;
	struct ummunotify_handle window[IN_FLIGHT] = {};

	reopen(0, 0);
	print_metric("chunk", time_each(count, ({
		if (step >= IN_FLIGHT)
			must(!ummunotify_handle_release(&window[step % IN_FLIGHT]));
		must(!ummunotify_cache_get(cache, buffer + step * CHUNK, CHUNK, 0,
					   &window[step % IN_FLIGHT]));
	})));
	print_metric("chunk-bytes", (double)registered / count);
	for (int i = 0; i < IN_FLIGHT; i++)
		must(!ummunotify_handle_release(&window[i]));
}

static void one_request_replaces_many(void)
{
	char *old = reserve((count + 1) * PAGE);

	reopen(0, 2 * count * PAGE);
	use_pages(old, count, PAGE);
	use_pages(reserve(count * PAGE), count, PAGE);
	print_metric("replace", time_each(1, use(old, (count + 1) * PAGE)) / count);
}

static void many_cached_in_use_or_dead(void)
{
	struct ummunotify_handle *handles = calloc(count, sizeof(*handles));
	char *pages = reserve(count * PAGE);

	reopen(count, 0);
	/* The second round makes every entry newer than the cache's list of ages has it. */
	for (int round = 0; round < 2; round++)
		use_pages(pages, count, PAGE);
	print_metric("cached", worst_miss());

	reopen(count, 0);
	for (size_t i = 0; i < count; i++)
		must(!ummunotify_cache_get(cache, pages + i * PAGE, PAGE, 0, &handles[i]));
	print_metric("in-use", worst_miss());
	for (size_t i = 0; i < count; i++)
		must(!ummunotify_handle_release(&handles[i]));
	free(handles);

	must(mmap(pages, count * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
	     pages);
	print_metric("dead", worst_miss());
}

static double resident_bytes(void)
{
	FILE *statm = fopen("/proc/self/statm", "r");
	long resident, shared;

	malloc_trim(0);
	must(statm && fscanf(statm, "%*d %ld %ld", &resident, &shared) == 2 && !fclose(statm));
	return (double)(resident - shared) * PAGE;
}

static void scattered_pages(void)
{
	double before;

	reopen(0, 0);
	before = resident_bytes();
	use_pages(reserve(count << 21), count, 1 << 21);
	print_metric("memory", (resident_bytes() - before) / count);
	must(!ummunotify_cache_flush(cache));
	print_metric("left", (resident_bytes() - before) / count);
}

int main(int argc, char **argv)
{
	must(argc == 2 && atol(argv[1]) >= IN_FLIGHT);
	count = atol(argv[1]);
	scattered_pages();
	chunks_that_share_pages();
	one_request_replaces_many();
	many_cached_in_use_or_dead();
	return 0;
}
