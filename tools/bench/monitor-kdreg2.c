// SPDX-License-Identifier: GPL-2.0
/* HPE's kernel monitor. Its header comes from the checkout that KDREG2 names. */
#include <fcntl.h>
#include <kdreg2.h>

#include "monitors.h"

static int device;
static struct kdreg2_config_data config = { .max_regions = 2 * MOST_WATCHES };
static struct kdreg2_monitoring_params watches[MOST_WATCHES];

void open_monitor(void)
{
	device = open(KDREG2_DEVICE_NAME, O_RDWR);
	must(device >= 0 && !ioctl(device, KDREG2_IOCTL_CONFIG_DATA, &config));
}

void watch(int number, void *start, size_t size)
{
	struct kdreg2_ioctl_monitor call = { .addr = start, .length = size, .cookie = number + 1 };

	must(!ioctl(device, KDREG2_IOCTL_MONITOR, &call));
	watches[number] = call.monitoring_params;
}

/* Ending the watch drops its event, so nothing needs to be read. */
bool has_changed(int number)
{
	return kdreg2_mapping_changed(config.status_data, &watches[number]);
}

void unwatch(int number)
{
	struct kdreg2_ioctl_unmonitor call = { number + 1, watches[number] };

	must(!ioctl(device, KDREG2_IOCTL_UNMONITOR, &call));
}
