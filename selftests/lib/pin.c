// SPDX-License-Identifier: GPL-2.0
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "pin.h"

static __thread void *on_fault;

static void handle_fault(int number)
{
	if (on_fault)
		siglongjmp(on_fault, 1);
	signal(number, SIG_DFL);
}

bool try_store(void *word, uint64_t value)
{
	sigjmp_buf here;

	if (sigsetjmp(here, 0)) {
		on_fault = NULL;
		return false;
	}
	on_fault = here;
	__atomic_store_n((uint64_t *)word, value, __ATOMIC_SEQ_CST);
	on_fault = NULL;
	return true;
}

static void *map_ring(struct pins *pins, off_t offset)
{
	void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, pins->ring, offset);

	must(page != MAP_FAILED);
	return page;
}

void open_pins(struct pins *pins, unsigned int slots)
{
	struct iovec *empty = calloc(slots, sizeof(*empty));
	struct io_uring_rsrc_register table = { .nr = slots, .data = address(empty) };
	struct sigaction action = { .sa_handler = handle_fault, .sa_flags = SA_NODEFER };

	*pins = (struct pins){ .spliced = calloc(slots, sizeof(*pins->spliced)),
			       .stamp = address(pins) << 16 };
	must(empty && pins->spliced);
	pins->ring = syscall(SYS_io_uring_setup, 1, &pins->layout);
	/* Old kernels hand each write to a thread, unless the pipe cannot block. */
	must(pins->ring >= 0 && !pipe2(pins->pipe, O_NONBLOCK));
	pins->queues = map_ring(pins, IORING_OFF_SQ_RING);
	pins->request = map_ring(pins, IORING_OFF_SQES);
	must(!syscall(SYS_io_uring_register, pins->ring, IORING_REGISTER_BUFFERS2, &table,
		      sizeof(table)));
	free(empty);
	must(!sigaction(SIGSEGV, &action, NULL) && !sigaction(SIGBUS, &action, NULL));
}

static void open_pipe(int ends[2], size_t room)
{
	must(!pipe(ends) && fcntl(ends[0], F_SETPIPE_SZ, room) > 0);
}

static int splice_pages(struct spliced *spliced, struct iovec buffer)
{
	int ends[2];
	bool all;

	open_pipe(ends, buffer.iov_len);
	all = vmsplice(ends[1], &buffer, 1, 0) == (ssize_t)buffer.iov_len;
	close(ends[1]);
	*spliced = (struct spliced){ ends[0], buffer.iov_base, buffer.iov_len };
	return all ? 0 : EFAULT;
}

int pin(struct pins *pins, unsigned int slot, void *start, size_t length)
{
	struct iovec buffer = { start, length };
	struct io_uring_rsrc_update2 update = { .offset = slot, .data = address(&buffer), .nr = 1 };
	struct spliced *spliced = &pins->spliced[slot];
	int error = error_of(syscall(SYS_io_uring_register, pins->ring,
				     IORING_REGISTER_BUFFERS_UPDATE, &update, sizeof(update)));

	if (spliced->length)
		close(spliced->pipe);
	spliced->length = 0;
	return error == EOPNOTSUPP ? splice_pages(spliced, buffer) : error;
}

int hold_for_reading(struct pins *pins, unsigned int slot, void *start, size_t length)
{
	must(!pins->spliced[slot].length);
	return splice_pages(&pins->spliced[slot], (struct iovec){ start, length });
}

long submit(struct pins *pins, unsigned int results)
{
	++*(__u32 *)(pins->queues + pins->layout.sq_off.tail);
	return syscall(SYS_io_uring_enter, pins->ring, 1, results, IORING_ENTER_GETEVENTS, NULL, 0);
}

/* tee() gives a second pipe the same pages, so reading that one leaves them held. */
static uint64_t load_through_pipe(struct spliced *spliced, char *word)
{
	ssize_t before = word - spliced->start, needed = before + sizeof(uint64_t);
	int copy[2], sink = open("/dev/null", O_WRONLY);
	uint64_t value;

	open_pipe(copy, spliced->length);
	must(tee(spliced->pipe, copy[1], needed, 0) == needed);
	must(splice(copy[0], NULL, sink, NULL, before, 0) == before);
	must(read(copy[0], &value, sizeof(value)) == sizeof(value));
	must(!close(copy[0]) && !close(copy[1]) && !close(sink));
	return value;
}

static uint64_t load_through_pin(struct pins *pins, unsigned int slot, void *word)
{
	__u32 *reaped = (__u32 *)(pins->queues + pins->layout.cq_off.head);
	struct io_uring_cqe *results = (void *)(pins->queues + pins->layout.cq_off.cqes);
	uint64_t value;

	if (pins->spliced[slot].length)
		return load_through_pipe(&pins->spliced[slot], word);
	*pins->request = (struct io_uring_sqe){
		.opcode = IORING_OP_WRITE_FIXED,
		.fd = pins->pipe[1],
		.addr = address(word),
		.len = sizeof(value),
		.buf_index = slot,
	};
	must(submit(pins, 1) == 1);
	must(read(pins->pipe[0], &value, sizeof(value)) == sizeof(value));
	must(results[(*reaped)++ % pins->layout.cq_entries].res == sizeof(value));
	return value;
}

bool was_replaced(struct pins *pins, unsigned int slot, void *word)
{
	return !try_store(word, ++pins->stamp) || load_through_pin(pins, slot, word) != pins->stamp;
}
