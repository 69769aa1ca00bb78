/* SPDX-License-Identifier: GPL-2.0 */
/* What caches.c asks of each registration cache. */
#ifndef BENCH_CACHES_H
#define BENCH_CACHES_H

#include "../tests/lib/loopback.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)

extern const bool is_caching;
void open_cache(void);
/* Looks the range up, calls `use` with its remote key unless that is null, and releases it. */
void with_registration(void *start, size_t size, void (*use)(void *start, uint32_t key));

#endif
