/* SPDX-License-Identifier: GPL-2.0 */
/* For tests in which threads race. */
#ifndef SELFTESTS_THREADS_H
#define SELFTESTS_THREADS_H

#include <pthread.h>
#include <sched.h>

#include "must.h"

#define load(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define store(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)

static inline void run_on_cpu(int number)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(number, &cpus);
	must(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

#endif
