// SPDX-License-Identifier: GPL-2.0
/*
 * mpich-driver FOLDER TEST...: runs many of MPICH's tests in one job, since a job takes longer to
 * start than most tests take to run. A TEST is PROGRAM[,ARGUMENT]..., and its code is in
 * FOLDER/PROGRAM.so. `in-guest` describes how the outcomes are recorded.
 *
 * The tests are linked with --wrap, so that only the first starts MPI and only the last ends it.
 */
#include <dlfcn.h>
#include <limits.h>
#include <mpi.h>
#include <time.h>

#include "lib/must.h"

#define MAX_ARGUMENTS 16

typedef int main_fn(int argc, char **argv);

static bool test_has_started_mpi, is_last_test;

int __wrap_MPI_Initialized(int *flag)
{
	*flag = test_has_started_mpi;
	return MPI_SUCCESS;
}

int __wrap_MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
	int running;

	test_has_started_mpi = true;
	MPI_Initialized(&running);
	if (running)
		return MPI_Query_thread(provided);
	return MPI_Init_thread(argc, argv, required, provided);
}

int __wrap_MPI_Finalize(void)
{
	test_has_started_mpi = false;
	if (is_last_test)
		return MPI_Finalize();
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
	return MPI_Barrier(MPI_COMM_WORLD);
}

static const char *setting(const char *name)
{
	const char *value = getenv(name);

	must_hold(value, name, __FILE__, __LINE__);
	return value;
}

static void record(const char *test, const char *outcome)
{
	char path[PATH_MAX];
	struct timespec now;
	FILE *file;

	must(!clock_gettime(CLOCK_REALTIME, &now));
	snprintf(path, sizeof(path), "%s/rank-%s", setting("PEERS_OUTCOMES"), setting("PMI_RANK"));
	file = fopen(path, "a");
	must(file);
	fprintf(file, "%s\t%s\t%.2f\n", test, outcome, now.tv_sec + now.tv_nsec / 1e9);
	must(!fclose(file));
}

static int call_main(const char *folder, const char *test)
{
	char *words = strdup(test), *argv[MAX_ARGUMENTS + 1] = {}, path[PATH_MAX];
	int argc = 0, status;
	main_fn *test_main;
	void *program;

	while (words && argc < MAX_ARGUMENTS)
		argv[argc++] = strsep(&words, ",");
	snprintf(path, sizeof(path), "%s/%s.so", folder, argv[0]);
	program = dlopen(path, RTLD_NOW);
	must_hold(program, dlerror(), __FILE__, __LINE__);
	test_main = dlsym(program, "main");
	must(test_main);
	status = test_main(argc, argv);
	/* A program can be listed twice, and must find its variables fresh. */
	if (!is_last_test)
		must(!dlclose(program));
	return status;
}

/* As in MPICH's own runner, a test must return 0, and rank 0 must say that it had no errors. */
static bool passes(const char *folder, const char *test)
{
	int real_output = dup(STDOUT_FILENO), output = memfd_create("output", 0), status;
	static char text[1 << 16];
	ssize_t length;

	must(dup2(output, STDOUT_FILENO) >= 0);
	status = call_main(folder, test);
	fflush(stdout);
	must(dup2(real_output, STDOUT_FILENO) >= 0);
	length = pread(output, text, sizeof(text) - 1, 0);
	must(length >= 0 && !close(output) && !close(real_output));
	text[length] = 0;
	fprintf(stderr, "%s returned %d\n%s", test, status, text);
	return !status && (atoi(setting("PMI_RANK")) || strstr(text, "No Errors"));
}

int main(int argc, char **argv)
{
	for (int index = 2; index < argc; index++) {
		is_last_test = index == argc - 1;
		record(argv[index], "unfinished");
		alarm(atoi(setting("PEERS_TEST_SECONDS")));
		record(argv[index], passes(argv[1], argv[index]) ? "passed" : "failed");
	}
	return 0;
}
