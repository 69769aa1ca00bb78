/* SPDX-License-Identifier: GPL-2.0 */
/* What monitors.c asks of each kernel monitor. */
#ifndef BENCH_MONITORS_H
#define BENCH_MONITORS_H

#include "lib/util.h"

#define MOST_WATCHES 1100

void open_monitor(void);
/* A watch has a number below MOST_WATCHES, which no other has while it lasts. */
void watch(int number, void *start, size_t size);
/* Also does what the monitor needs done about the event. */
bool has_changed(int number);
void unwatch(int number);

#endif
