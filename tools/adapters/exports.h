/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions in Rust that our C calls, apart from those that take a stand-in's arguments. */
#ifndef UMMUNOTIFY_EXPORTS_H
#define UMMUNOTIFY_EXPORTS_H

#include <stdint.h>

typedef uintptr_t word;

#define OURS __attribute__((visibility("hidden")))

OURS void *ummunotify_mpi_function(const char *name, word caller, _Bool makes_a_window);
OURS uint64_t ummunotify_before_attaching(void);
OURS void ummunotify_after_attaching(uint64_t since, uint32_t window, word start, word size);
OURS void ummunotify_before_detaching(uint32_t window, word first, word last);
OURS void ummunotify_before_synchronising(uint32_t window);
OURS void *ummunotify_definition(const char *name);
OURS char *ummunotify_getenv(const char *name, word caller);
OURS void ummunotify_at_start(void);
OURS void ummunotify_at_exit(void);

#endif
