// SPDX-License-Identifier: GPL-2.0
/*
 * mpi-random SEED THREADS STEPS: two ranks, whose threads work in pairs. At each step a thread
 * changes one of its buffers at random, sometimes forks, and moves part of that buffer to or from
 * its partner. The receiver checks every byte.
 *
 * The seed fixes what each thread does, but not how the threads interleave.
 */
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "memory.h"

#define SLOTS 2
#define MOST_THREADS 64
/* Every stack registers a message of this size, with the settings of tools/tests/mpi. */
#define LEAST_LENGTH (32 << 10)

struct worker {
	pthread_t thread;
	int index;
	/* Partners draw the same numbers from `agreed`, and different ones from `own`. */
	struct random agreed, own;
	struct slot slots[SLOTS];
	long right, wrong;
};

static int rank, steps;

/* The text is new for each message, and its period is a prime, so a misplaced page shows. */
struct pattern {
	char text[1021];
};

static struct pattern random_pattern(struct random *random)
{
	struct pattern pattern;

	for (size_t at = 0; at < sizeof(pattern.text); at++)
		pattern.text[at] = 1 + random_below(random, 255);
	return pattern;
}

static size_t next_piece(size_t left)
{
	return left < sizeof(struct pattern) ? left : sizeof(struct pattern);
}

static void fill(char *start, size_t length, const struct pattern *pattern)
{
	for (size_t at = 0; at < length; at += sizeof(*pattern))
		memcpy(start + at, pattern->text, next_piece(length - at));
}

static bool holds(const char *start, size_t length, const struct pattern *pattern)
{
	for (size_t at = 0; at < length; at += sizeof(*pattern))
		if (memcmp(start + at, pattern->text, next_piece(length - at)))
			return false;
	return true;
}

/* There are more threads than CPUs, and MPICH's own wait never yields. */
static void wait_for_request(MPI_Request *request)
{
	int done;

	while (!MPI_Test(request, &done, MPI_STATUS_IGNORE) && !done)
		sched_yield();
}

/* The child shares the parent's pages until it is let go. */
static pid_t fork_and_hold_child(void)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(raise(SIGSTOP));
	must(child > 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	return child;
}

static void take_step(struct worker *worker, int step)
{
	bool sends = random_below(&worker->agreed, 2) == (size_t)rank;
	size_t length = LEAST_LENGTH + random_below(&worker->agreed, LEAST_SIZE - LEAST_LENGTH);
	struct pattern pattern = random_pattern(&worker->agreed);
	struct slot *slot = &worker->slots[random_below(&worker->own, SLOTS)];
	const char *change = change_at_random(slot, &worker->own);
	char *start = slot->buffer.start + random_below(&worker->own, slot->buffer.size - length);
	pid_t child = random_below(&worker->own, 50) ? 0 : fork_and_hold_child();
	MPI_Request request;

	if (sends) {
		fill(start, length, &pattern);
		MPI_Isend(start, length, MPI_BYTE, !rank, worker->index, MPI_COMM_WORLD, &request);
	} else {
		memset(start, 0, length);
		MPI_Irecv(start, length, MPI_BYTE, !rank, worker->index, MPI_COMM_WORLD, &request);
	}
	wait_for_request(&request);
	if (child)
		must(!kill(child, SIGCONT) && !wait_for(child));
	if (sends)
		return;
	if (holds(start, length, &pattern)) {
		worker->right++;
	} else if (!worker->wrong++) {
		printf("rank %d, thread %d: first wrong at step %d, after %s here\n", rank,
		       worker->index, step, change);
	}
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (int step = 0; step < steps; step++)
		take_step(worker, step);
	for (int slot = 0; slot < SLOTS; slot++)
		free_slot(&worker->slots[slot]);
	return NULL;
}

/* Even alone, Open MPI's uct layer can hang if several threads make its first connection. */
static void connect_ranks(void)
{
	static char message[LEAST_LENGTH];

	for (int root = 0; root < 2; root++)
		MPI_Bcast(message, sizeof(message), MPI_BYTE, root, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	static struct worker workers[MOST_THREADS];
	long right = 0, wrong = 0;
	int threads, level;
	uint64_t seed;

	must(argc == 4);
	seed = strtoull(argv[1], NULL, 0);
	threads = atoi(argv[2]);
	steps = atoi(argv[3]);
	must(threads > 0 && threads <= MOST_THREADS);
	/* So that some blocks have mappings of their own, and the others shrink the heap. */
	must(mallopt(M_MMAP_THRESHOLD, LEAST_SIZE * 3 / 2));
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
	must(level == MPI_THREAD_MULTIPLE);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	connect_ranks();

	for (int index = 0; index < threads; index++) {
		struct worker *worker = &workers[index];

		worker->index = index;
		worker->agreed = random_stream(seed, 3 * index);
		worker->own = random_stream(seed, 3 * index + 1 + rank);
		must(!pthread_create(&worker->thread, NULL, work, worker));
	}
	for (int index = 0; index < threads; index++) {
		must(!pthread_join(workers[index].thread, NULL));
		right += workers[index].right;
		wrong += workers[index].wrong;
	}

	MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	if (!rank)
		printf("%ld right, %ld wrong\n", right, wrong);
	return MPI_Finalize();
}
