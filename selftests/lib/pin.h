/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Long-term pins, as io_uring fixed buffers. They are the oracle: a page was replaced if what is
 * stored at its address cannot be read through its pin. The module plays no part in that.
 */
#ifndef SELFTESTS_PIN_H
#define SELFTESTS_PIN_H

#include <linux/io_uring.h>

#include "util.h"

struct pins {
	int ring;
	int pipe[2];
	struct io_uring_params layout;
	char *queues;
	struct io_uring_sqe *request;
	uint64_t stamp;
};

void open_pins(struct pins *pins, unsigned int slots);
/* Submits `request`, and waits for that many results. Returns how many it submitted. */
long submit(struct pins *pins, unsigned int results);
/* Replaces the slot's pin. Returns 0 or an errno. */
int pin(struct pins *pins, unsigned int slot, void *start, size_t length);
/* Overwrites the word, which must lie in the slot's pin. An unwritable word was replaced. */
bool was_replaced(struct pins *pins, unsigned int slot, void *word);
/* Stores a word, unless that faults. */
bool try_store(void *word, uint64_t value);

#endif
