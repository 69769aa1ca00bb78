/* SPDX-License-Identifier: BSD-2-Clause */
/* Counts the registrations that reach the driver. Link with -rdynamic. */
#ifndef TESTLIB_REGISTRATIONS_H
#define TESTLIB_REGISTRATIONS_H

#include <infiniband/verbs.h>

extern struct registrations {
	/* If set, only those that cover this byte count. */
	const void *covering;
	long count;
	/* That of the latest. */
	struct ibv_pd *domain;
	/* If set, called once, just after the next pin. */
	void (*after_pin)(void);
} registrations;

#endif
