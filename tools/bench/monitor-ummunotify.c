// SPDX-License-Identifier: GPL-2.0
#include <ummunotify.h>

#include "monitors.h"

static struct ummunotify_monitor *monitor;
static struct ummunotify_range *ranges[MOST_WATCHES];

void open_monitor(void)
{
	must(!ummunotify_monitor_open(&monitor));
}

void watch(int number, void *start, size_t size)
{
	must(!ummunotify_monitor_watch(monitor, start, size, 0, &ranges[number]));
}

static void ignore(void *, const struct ummunotify_hit *)
{
}

bool has_changed(int number)
{
	must(!ummunotify_monitor_drain(monitor, ignore, NULL));
	return !ummunotify_range_is_valid(ranges[number]);
}

void unwatch(int number)
{
	must(!ummunotify_range_unwatch(ranges[number]));
}
