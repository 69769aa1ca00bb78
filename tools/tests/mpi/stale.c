// SPDX-License-Identifier: BSD-2-Clause
/*
 * Two ranks. For each way of replacing pages, and each role that a buffer can have: transfer the
 * buffer, replace its pages, transfer it again, and check the bytes. Prints a line for each.
 */
#include <malloc.h>
#include <mpi.h>
#include <sys/syscall.h>

#include "../lib/replace.h"
#include "needless.h"
#include "pins.h"

#define SIZE (512 << 10)

enum role { SEND, RECEIVE, PUT_ORIGIN, GET_ORIGIN, ROLES };

static const char *const role_names[] = { "send", "receive", "put", "get" };
static int rank;
/* Rank 1's end of every transfer. Its pages stay. */
static char *steady;
static MPI_Win window;

/* Moves bytes of `value`. Returns, on both ranks, whether they arrived. */
static int transfer(enum role role, char *buffer, char value)
{
	int from = role == SEND || role == PUT_ORIGIN ? 0 : 1;
	char *mine = rank ? steady : buffer;
	int right;

	memset(mine, rank == from ? value : 0, SIZE);
	if (role == SEND || role == RECEIVE) {
		if (rank == from)
			MPI_Send(mine, SIZE, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
		else
			MPI_Recv(mine, SIZE, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	} else {
		MPI_Win_fence(0, window);
		if (!rank && role == PUT_ORIGIN)
			MPI_Put(mine, SIZE, MPI_BYTE, 1, 0, SIZE, MPI_BYTE, window);
		else if (!rank)
			MPI_Get(mine, SIZE, MPI_BYTE, 1, 0, SIZE, MPI_BYTE, window);
		MPI_Win_fence(0, window);
	}
	right = all_bytes_are(mine, SIZE, value);
	MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
	return right;
}

static void try_each_replacement(enum role role)
{
	for (const struct replacement *how = replacements; how->name; how++) {
		struct buffer buffer = make_buffer(how->memory, SIZE);
		int right;

		if (kernel_lacks(how)) {
			if (!rank)
				printf("skipped %s %s: the kernel lacks it\n", role_names[role],
				       how->name);
			continue;
		}
		/* Twice, for caches that keep a buffer only once it is reused. */
		must(transfer(role, buffer.start, 'a') && transfer(role, buffer.start, 'b'));
		how->apply(&buffer);
		right = transfer(role, buffer.start, 'c');
		if (!rank)
			printf("%s %s %s\n", right ? "right" : "WRONG", role_names[role],
			       how->name);
	}
}

/* What any program does: the block is large enough for free() to unmap it. */
static void send_from_the_heap(void)
{
	int right = 1;

	must(mallopt(M_MMAP_THRESHOLD, SIZE / 2));
	for (char value = 'a'; value < 'e'; value++) {
		char *buffer = malloc(SIZE);

		right &= transfer(SEND, buffer, value);
		free(buffer);
	}
	if (!rank)
		printf("%s send malloc\n", right ? "right" : "WRONG");
}

/* Rank 0's buffer is reported after each send. In the end its pages really are replaced. */
static void send_through(const struct needless *how, int times)
{
	char *buffer = rank ? steady : how->allocate(SIZE);
	int right = 1;

	pins.covering = buffer;
	pins.count = 0;
	for (int round = 0; round < times; round++) {
		right &= transfer(SEND, buffer, 'a' + round % 26);
		if (!rank)
			how->report(buffer, SIZE);
	}
	if (!rank) {
		printf("kept through %s: pinned %ld times\n", how->name, pins.count);
		if (madvise(buffer, SIZE, MADV_REMOVE))
			must(!madvise(buffer, SIZE, MADV_DONTNEED));
	}
	must(transfer(SEND, buffer, 'A') && right);
}

/* The same request is started before and after the buffer's pages are replaced. */
static void start_a_request_again(void)
{
	MPI_Request request;

	if (rank)
		MPI_Recv_init(steady, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
	else
		MPI_Send_init(steady, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
	for (char value = 'a'; value < 'e'; value++) {
		must(!syscall(SYS_madvise, steady, SIZE, MADV_DONTNEED));
		memset(steady, rank ? 0 : value, SIZE);
		MPI_Start(&request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		must(all_bytes_are(steady, SIZE, value));
	}
	MPI_Request_free(&request);
}

static void keep_buffers(int times)
{
	for (const struct needless *how = needless_reports; how->name; how++)
		send_through(how, times);
	start_a_request_again();
}

static void send_one_buffer(int times)
{
	pins.covering = steady;
	while (times--) {
		if (rank)
			MPI_Recv(steady, SIZE / 16, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
		else
			MPI_Send(steady, SIZE / 16, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	}
	printf("registered %ld times\n", pins.count);
}

/* Each buffer is at a new address, so no lookup ever meets the dead ones. */
static void send_and_free(int times)
{
	long before = 0;

	for (int round = 0; round < times; round++) {
		char *buffer = make_buffer(PRIVATE, SIZE).start;

		must(transfer(SEND, buffer, 'a') && !munmap(buffer, SIZE));
		if (round == 2)
			before = pinned_bytes();
	}
	if (!rank)
		printf("%ld buffers stay pinned\n", (pinned_bytes() - before) / SIZE);
}

static void *find_loaded(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);

	return handle ? dlsym(handle, name) : NULL;
}

typedef uint32_t fabric_version(void);
typedef const char *ucx_version(void);

static void print_versions(void)
{
	fabric_version *libfabric = find_loaded("libfabric.so.1", "fi_version");
	ucx_version *ucx = find_loaded("libucp.so.0", "ucp_get_version_string");

	if (libfabric)
		printf("loaded libfabric %u.%u\n", libfabric() >> 16, libfabric() & 0xffff);
	if (ucx)
		printf("loaded UCX %s\n", ucx());
#ifdef OMPI_MAJOR_VERSION
	printf("loaded Open MPI %s\n", (char *)dlsym(RTLD_DEFAULT, "opal_version_string"));
#endif
}

static void try_windows(void)
{
	MPI_Win_create(steady, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	try_each_replacement(PUT_ORIGIN);
	try_each_replacement(GET_ORIGIN);
	MPI_Win_free(&window);
}

/* Usage: mpi-stale [reuse SENDS | free BUFFERS | messages | survey SENDS [all] | keep SENDS] */
int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int times = argc > 2 ? atoi(argv[2]) : 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	steady = make_buffer(PRIVATE, SIZE).start;
	if (!strcmp(mode, "reuse")) {
		send_one_buffer(times);
	} else if (!strcmp(mode, "free")) {
		send_and_free(times);
	} else if (!strcmp(mode, "keep")) {
		keep_buffers(times);
	} else if (!strcmp(mode, "survey")) {
		if (!rank)
			print_versions();
		send_one_buffer(times);
		/* A stack by itself need not pass these. */
		if (argc > 3) {
			send_and_free(8);
			keep_buffers(5);
		}
		send_from_the_heap();
		try_each_replacement(SEND);
	} else {
		try_each_replacement(SEND);
		try_each_replacement(RECEIVE);
		if (!*mode)
			try_windows();
	}
	return MPI_Finalize();
}
