// SPDX-License-Identifier: BSD-2-Clause
/*
 * mpi-window SCENARIO...: two ranks, of which rank 0 does something to the memory under a window.
 * It prints each scenario's name first, and "done" when it has synchronised the window again.
 */
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>

#include "lib/operations.h"
#include "needless.h"

#define SIZE (256 << 10)

static int rank;
static MPI_Win window;

static void say(const char *text, const void *address)
{
	if (!rank)
		fprintf(stderr, "%s %p\n", text, address);
}

/* Rank 1 puts bytes of `value` into rank 0's window. */
static void put(char value)
{
	static char origin[SIZE];

	memset(origin, value, SIZE);
	MPI_Win_fence(0, window);
	if (rank)
		MPI_Put(origin, SIZE, MPI_BYTE, 0, 0, SIZE, MPI_BYTE, window);
	MPI_Win_fence(0, window);
}

static void open_window(const char *scenario, char *memory)
{
	say(scenario, memory);
	MPI_Win_create(memset(memory, 0, SIZE), SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	put('a');
	must(rank || all_bytes_are(memory, SIZE, 'a'));
}

static void replace(const struct replacement *how)
{
	struct buffer buffer = make_buffer(how->memory, SIZE);

	open_window(how->name, buffer.start);
	if (!rank)
		how->apply(&buffer);
	MPI_Win_fence(0, window);
	say("done", buffer.start);
	put('b');
	MPI_Win_free(&window);
}

static void report_needlessly(const struct needless *how)
{
	char *memory = how->allocate(SIZE);

	open_window(how->name, memory);
	if (!rank)
		how->report(memory, SIZE);
	/* So that the cache is asked for it too. */
	MPI_Bcast(memory, SIZE, MPI_BYTE, 0, MPI_COMM_WORLD);
	put('b');
	must(rank || all_bytes_are(memory, SIZE, 'b'));
	MPI_Win_free(&window);
}

/* Each way in which free() gives memory back, just before the window ends. */
static void tear_down(void)
{
	for (int discards = 0; discards < 2; discards++) {
		char *memory = allocate_private(SIZE);

		open_window("teardown", memory);
		must(!(discards ? madvise(memory, SIZE, MADV_DONTNEED) : munmap(memory, SIZE)));
		MPI_Win_free(&window);
	}
}

/* The same from below the window, as when the heap shrinks, with a lookup before the end. */
static void trim(void)
{
	char *other = memset(allocate_private(SIZE), 1, SIZE);

	for (int discards = 0; discards < 2; discards++) {
		char *heap = memset(allocate_private(2 * SIZE), 1, 2 * SIZE);

		open_window("trim", heap + SIZE);
		must(!(discards ? madvise(heap, 2 * SIZE, MADV_DONTNEED) : munmap(heap, 2 * SIZE)));
		must(mmap(heap, SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == heap);
		MPI_Bcast(other, SIZE, MPI_BYTE, 0, MPI_COMM_WORLD);
		MPI_Win_free(&window);
	}
}

/* The window is not synchronised again, so it is told as it ends. */
static void replace_before_the_end(void)
{
	char *memory = allocate_private(SIZE);

	open_window("late", memory);
	if (!rank)
		must(!by_raw_dontneed(&(struct target){ .start = memory, .length = SIZE }));
	memset(memory, 1, SIZE);
	MPI_Win_free(&window);
}

/* Like mpi4py's wheels, it uses the call of MPI 4 if the library seems to have it. */
static void create_with_a_large_count(void)
{
	extern int MPI_Win_create_c(void *, MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, MPI_Win *)
		__attribute__((weak));
	char *memory = allocate_private(SIZE);

	if (MPI_Win_create_c)
		must(!MPI_Win_create_c(memory, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
	else
		must(!MPI_Win_create(memory, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
	put('a');
	must(rank || all_bytes_are(memory, SIZE, 'a'));
	MPI_Win_free(&window);
	say("passed", memory);
}

/* A stack need not pin what is attached, though it once pinned other pages at that address. */
static void attach_and_fork(void)
{
	char *memory = memset(allocate_private(SIZE), 1, SIZE);
	pid_t child;

	MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Bcast(memory, SIZE, MPI_BYTE, 0, MPI_COMM_WORLD);
	must(mmap(memory, SIZE, PROT_READ | PROT_WRITE,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) == memory);
	MPI_Win_attach(window, memory, SIZE);
	child = _Fork();
	if (!child)
		_exit(pause());
	memset(memory, 2, SIZE);
	MPI_Win_fence(0, window);
	must(!kill(child, SIGKILL) && wait_for(child));
	MPI_Win_detach(window, memory);
	MPI_Win_free(&window);
	say("passed", memory);
}

static jmp_buf recovery;

static void jump_out(MPI_Comm *, int *, ...)
{
	longjmp(recovery, 1);
}

/* This unwinds the stack, as an exception of C++ does. */
static void end_the_thread(MPI_Win *, int *, ...)
{
	pthread_exit(&window);
}

static void *lock_a_rank_that_is_not_there(void *)
{
	MPI_Win_lock(MPI_LOCK_SHARED, 99, 0, window);
	return NULL;
}

static void leave_by_error_handlers(void)
{
	MPI_Errhandler handler;
	pthread_t thread;
	void *result;

	MPI_Comm_create_errhandler(jump_out, &handler);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
	if (!setjmp(recovery)) {
		MPI_Win_create(NULL, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
		must(!"the handler ran");
	}
	open_window("unwind", allocate_private(SIZE));
	MPI_Win_create_errhandler(end_the_thread, &handler);
	MPI_Win_set_errhandler(window, handler);
	must(!pthread_create(&thread, NULL, lock_a_rank_that_is_not_there, NULL));
	must(!pthread_join(thread, &result) && result == &window);
	MPI_Win_free(&window);
	say("passed", result);
}

static void run(const char *scenario)
{
	for (const struct replacement *how = replacements; how->name; how++)
		if (!strcmp(scenario, how->name))
			replace(how);
	for (const struct needless *how = needless_reports; how->name; how++)
		if (!strcmp(scenario, "needless"))
			report_needlessly(how);
	if (!strcmp(scenario, "teardown"))
		tear_down();
	if (!strcmp(scenario, "trim"))
		trim();
	if (!strcmp(scenario, "late"))
		replace_before_the_end();
	if (!strcmp(scenario, "large-count"))
		create_with_a_large_count();
	if (!strcmp(scenario, "attach-and-fork"))
		attach_and_fork();
	if (!strcmp(scenario, "unwind"))
		leave_by_error_handlers();
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	while (*++argv)
		run(*argv);
	return MPI_Finalize();
}
