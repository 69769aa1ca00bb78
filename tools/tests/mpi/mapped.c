// SPDX-License-Identifier: BSD-2-Clause
/* mapped SCENARIO: does something to memory that it holds by ucp_mem_map(). */
#include <fcntl.h>
#include <linux/ummunotify.h>
#include <sys/ioctl.h>
#include <ucp/api/ucp.h>

#include "needless.h"

#define SIZE (256 << 10)

static ucp_context_h context;

static ucp_mem_h map_part(char *start, size_t size)
{
	ucp_mem_map_params_t buffer = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = memset(start, 1, size),
		.length = size,
	};
	ucp_mem_h handle;

	must(!ucp_mem_map(context, &buffer, &handle));
	return handle;
}

static ucp_mem_h map(char *start)
{
	return map_part(start, SIZE);
}

static void unmap(ucp_mem_h handle)
{
	must(!ucp_mem_unmap(context, handle));
}

static void replace(char *start)
{
	must(!madvise(start, SIZE, MADV_DONTNEED) && memset(start, 2, SIZE));
}

static void do_no_harm(char *start)
{
	ucp_mem_h handle;

	for (const struct needless *how = needless_reports; how->name; how++) {
		char *memory = how->allocate(SIZE);

		handle = map(memory);
		how->report(memory, SIZE);
		unmap(handle);
	}
	/* It is cached, and not held. */
	replace(start);
	handle = map(start);
	must(!munmap(start, SIZE));
	unmap(handle);
}

/* Some releases give one handle for both halves. Only the one that has been let go is replaced. */
static void hold_two_halves(char *start)
{
	ucp_mem_h second, first = map_part(start, SIZE / 2);

	unmap(map(allocate_private(SIZE)));
	second = map_part(start + SIZE / 2, SIZE / 2);
	unmap(first);
	must(!madvise(start, SIZE / 2, MADV_DONTNEED) && memset(start, 2, SIZE / 2));
	unmap(second);
}

/* The same pages come back, so the registration is as good as ever. */
static void remap_shared_memory(void)
{
	struct buffer shared = make_buffer(SHARED_FILE, SIZE);
	ucp_mem_h handle = map(shared.start);

	must(!munmap(shared.start, SIZE));
	must(mmap(shared.start, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, shared.fd,
		  0) == shared.start);
	unmap(handle);
}

static struct ummunotify_counts count_on_the_node(void)
{
	struct ummunotify_counts counts = { .size = sizeof(counts) };
	int fd = open("/dev/ummunotify", O_RDONLY);

	must(!ioctl(fd, UMMUNOTIFY_COUNTS, &counts) && !close(fd));
	return counts;
}

static void print_costs(const char *when, char *start)
{
	struct ummunotify_counts after, before = count_on_the_node();

	unmap(map(start));
	after = count_on_the_node();
	printf("%s: %llu watches, %llu seals\n", when, after.watches - before.watches,
	       after.seals - before.seals);
}

static void map_between_needless_reports(void)
{
	char *start = allocate_beside_a_neighbour(SIZE);

	print_costs("new", start);
	replace_the_neighbour(start, SIZE);
	unmap(map(start));
	replace_the_neighbour(start, SIZE);
	print_costs("kept", start);
}

int main(int argc, char **argv)
{
	ucp_params_t wanted = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_RMA };
	char *start = allocate_private(SIZE);
	ucp_mem_h handle;

	must(argc == 2 && !ucp_init_version(1, 13, &wanted, NULL, &context));
	printf("mapping %p\n", start);
	fflush(stdout);
	/* The hold that matters is then of a registration that is cached. */
	unmap(map(start));
	if (!strcmp(argv[1], "harmless")) {
		do_no_harm(start);
		return 0;
	}
	if (!strcmp(argv[1], "halves")) {
		hold_two_halves(start);
		return 0;
	}
	if (!strcmp(argv[1], "costs")) {
		map_between_needless_reports();
		return 0;
	}
	if (!strcmp(argv[1], "remap")) {
		remap_shared_memory();
		return 0;
	}
	handle = map(start);
	unmap(map(start));
	replace(start);
	if (!strcmp(argv[1], "unmap")) {
		unmap(handle);
		_exit(0);
	}
	return 0;
}
