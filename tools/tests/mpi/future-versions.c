// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded, makes each stack claim to be version 9.9. */
#include <stdint.h>

char opal_version_string[] = "9.9.9";

uint32_t fi_version(void)
{
	return 9 << 16 | 9;
}

void ucp_get_version(unsigned int *major, unsigned int *minor, unsigned int *release)
{
	*major = 9;
	*minor = 9;
	*release = 9;
}
