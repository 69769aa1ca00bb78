// SPDX-License-Identifier: BSD-2-Clause
/*
 * startup EMPTY ADAPTERS: what it costs to run /bin/true with each library preloaded, in the
 * clock's units. Under `tools/vm/run --count` those are instructions, the kernel's included.
 */
#include <spawn.h>
#include <sys/wait.h>

#include "../../bench/measure.h"
#include "lib/must.h"

static char *environment[] = { NULL, "SLURM_PROCID=0", NULL };

static void run_true(void)
{
	char program[] = "/bin/true", *arguments[] = { program, NULL };
	int status;
	pid_t child;

	must(!posix_spawn(&child, *arguments, NULL, NULL, arguments, environment));
	must(wait(&status) == child && !status);
}

static double run_some(void)
{
	return time_each(10, run_true());
}

static double cost_with(const char *library)
{
	must(asprintf(environment, "LD_PRELOAD=%s", library) > 0);
	return median_of(run_some);
}

int main(int argc, char **argv)
{
	double empty, adapters;

	must(argc == 3);
	empty = cost_with(argv[1]);
	adapters = cost_with(argv[2]);
	printf("empty %.0f, adapters %.0f, ratio %.3f\n", empty, adapters, adapters / empty);
	return 0;
}
