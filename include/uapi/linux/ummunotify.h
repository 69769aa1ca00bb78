/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * /dev/ummunotify tells a process when the pages behind its addresses change.
 *
 * A watch is an address range and a cookie. It is invalidated when the kernel
 * changes pages in that range. Invalidations are reported as events, which merge
 * but are never dropped. Add the watch first and pin the memory second.
 *
 * An open file belongs to the address space that opened it. All layouts are the
 * same for 32- and 64-bit callers. Documentation/interface.rst is the reference.
 */
#ifndef _UAPI_LINUX_UMMUNOTIFY_H
#define _UAPI_LINUX_UMMUNOTIFY_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* Events, from read() and in the ring */

#define UMMUNOTIFY_EVENT_TYPE_INVAL	0	/* a watch was invalidated */
#define UMMUNOTIFY_EVENT_TYPE_LAST	1	/* read() has no more events */

/* The hint covers what changed. Without this flag it holds the whole watch. */
#define UMMUNOTIFY_EVENT_FLAG_HINT	(1U << 0)
/* Extended watches only: a later invalidation widened the hint or added a cause. */
#define UMMUNOTIFY_EVENT_FLAG_MERGED	(1U << 1)

/* Extended watches only: why. Take a cause that you do not know as OTHER. */
#define UMMUNOTIFY_CAUSE_UNMAPPED	(1U << 8)
#define UMMUNOTIFY_CAUSE_CLEARED	(1U << 9)	/* may be the same pages */
#define UMMUNOTIFY_CAUSE_DEVICE		(1U << 10)	/* moved to a device */
#define UMMUNOTIFY_CAUSE_PROTECTION	(1U << 11)	/* only if SETUP asked */
#define UMMUNOTIFY_CAUSE_GONE		(1U << 12)	/* the address space died */
#define UMMUNOTIFY_CAUSE_OTHER		(1U << 13)
#define UMMUNOTIFY_CAUSE_MASK		0xff00U

/**
 * struct ummunotify_event - one event
 * @type: UMMUNOTIFY_EVENT_TYPE_*
 * @flags: UMMUNOTIFY_EVENT_FLAG_* and UMMUNOTIFY_CAUSE_*
 * @hint_start: no byte of the watch below this was invalidated
 * @hint_end: nor any from this on
 * @user_cookie_counter: the cookie for INVAL, the counter for LAST
 */
struct ummunotify_event {
	__u32 type;
	__u32 flags;
	__u64 hint_start;
	__u64 hint_end;
	__u64 user_cookie_counter;
};

/*
 * The classic interface
 *
 * mmap() at offset 0 gives a read-only page that starts with a __u64 counter.
 * You are up to date while it equals the counter in your latest LAST event.
 */

/**
 * struct ummunotify_register_ioctl - argument of UMMUNOTIFY_REGISTER_REGION
 * @start: first byte, which the region covers even if @end equals it
 * @end: one past the last byte
 * @user_cookie: names the region; unique in the file
 * @flags: ignored
 * @reserved: ignored
 */
struct ummunotify_register_ioctl {
	__u64 start;
	__u64 end;
	__u64 user_cookie;
	__u32 flags;
	__u32 reserved;
};

#define UMMUNOTIFY_MAGIC		'U'

#define UMMUNOTIFY_EXCHANGE_FEATURES	_IOWR(UMMUNOTIFY_MAGIC, 1, __u32)
#define UMMUNOTIFY_REGISTER_REGION	_IOW(UMMUNOTIFY_MAGIC, 2, \
					     struct ummunotify_register_ioctl)
#define UMMUNOTIFY_UNREGISTER_REGION	_IOW(UMMUNOTIFY_MAGIC, 3, __u64)

/*
 * The extended interface
 *
 * Each argument starts with its own size, so these numbers encode none. Zero the
 * structure, then fill in the size and the inputs. A structure longer than the
 * module's is accepted if the excess is zero, and fails with E2BIG if not. One
 * from an older header is accepted too, and nothing past its size is written.
 * Unknown flags and nonzero reserved fields fail with EINVAL.
 */
#define UMMUNOTIFY_QUERY		_IO(UMMUNOTIFY_MAGIC, 4) /* ummunotify_query */
#define UMMUNOTIFY_SETUP		_IO(UMMUNOTIFY_MAGIC, 5) /* ummunotify_setup */
#define UMMUNOTIFY_WATCH		_IO(UMMUNOTIFY_MAGIC, 6) /* ummunotify_batch */
#define UMMUNOTIFY_UNWATCH		_IO(UMMUNOTIFY_MAGIC, 7) /* ummunotify_batch */
#define UMMUNOTIFY_SEAL			_IO(UMMUNOTIFY_MAGIC, 8) /* ummunotify_seal */
#define UMMUNOTIFY_RECHECK		_IO(UMMUNOTIFY_MAGIC, 9) /* ummunotify_recheck */
#define UMMUNOTIFY_COMPARE		_IO(UMMUNOTIFY_MAGIC, 10) /* ummunotify_compare */
#define UMMUNOTIFY_COUNTS		_IO(UMMUNOTIFY_MAGIC, 11) /* ummunotify_counts */
#define UMMUNOTIFY_REWATCH		_IO(UMMUNOTIFY_MAGIC, 12) /* ummunotify_rewatch */

#define UMMUNOTIFY_FEATURE_RING		(1U << 0)	/* SETUP and the ring */
#define UMMUNOTIFY_FEATURE_WATCH	(1U << 1)	/* batches, status, causes */
/*
 * This kernel can copy a pinned page after a change of its protection, so every
 * such change invalidates watches, as CLEARED.
 */
#define UMMUNOTIFY_FEATURE_PROTECTION_CLEARS	(1U << 2)
#define UMMUNOTIFY_FEATURE_RECHECK	(1U << 3)	/* SEAL, RECHECK, COMPARE */
#define UMMUNOTIFY_FEATURE_REWATCH	(1U << 4)	/* and SETUP_RETIRING */
#define UMMUNOTIFY_FEATURE_COUNTS	(1U << 5)

/**
 * struct ummunotify_query - what this module supports
 * @size: in: size of this structure
 * @flags: in: 0
 * @features: UMMUNOTIFY_FEATURE_*
 * @setup_flags: the UMMUNOTIFY_SETUP_* flags that it accepts
 * @watch_flags: the UMMUNOTIFY_WATCH_* flags that it accepts
 * @max_ring_slots: largest ring
 * @max_file_watches: most watches in one file, and most entries in one batch
 * @max_user_watches: most watches of one user
 * @max_user_files: most open files of one user
 * @max_user_pages: most pages in the rings, status tables and seals of one user
 */
struct ummunotify_query {
	__u32 size;
	__u32 flags;
	__u64 features;
	__u32 setup_flags;
	__u32 watch_flags;
	__u32 max_ring_slots;
	__u32 max_file_watches;
	__u64 max_user_watches;
	__u64 max_user_files;
	__u64 max_user_pages;
};

/*
 * Report changes of protection (mprotect, fork, soft-dirty). One that covers a
 * whole aligned GiB can drop pages, and is always reported, as CLEARED.
 */
#define UMMUNOTIFY_SETUP_PROTECTION	(1U << 0)
/* The consumer's page holds a struct ummunotify_retiring_consumer. */
#define UMMUNOTIFY_SETUP_RETIRING	(1U << 4)

/**
 * struct ummunotify_setup - give a file opened O_RDWR its ring and status table
 * @size: in: size of this structure
 * @flags: in: UMMUNOTIFY_SETUP_*
 * @ring_slots: in: a power of two, or 0 to leave every event to read()
 * @ring_records: where, in the ring mapping, the array of events starts
 * @ring_offset: mmap() offset of struct ummunotify_ring; read-only
 * @ring_size: mmap() length for it
 * @consumer_offset: mmap() offset of struct ummunotify_consumer; writable
 * @consumer_size: mmap() length for it
 * @status_offset: mmap() offset of the array of __u64 status words; read-only
 * @status_size: mmap() length for it; memory is used only as the table grows
 */
struct ummunotify_setup {
	__u32 size;
	__u32 flags;
	__u32 ring_slots;
	__u32 ring_records;
	__u64 ring_offset;
	__u64 ring_size;
	__u64 consumer_offset;
	__u64 consumer_size;
	__u64 status_offset;
	__u64 status_size;
};

/* Events that found no free slot are waiting for read(). */
#define UMMUNOTIFY_RING_BACKLOG		(1U << 0)

/*
 * The record at position p is in slot p % ring_slots. To consume:
 *
 *	c = load_acquire(counter);
 *	h = load_acquire(ring->head);
 *	store(consumer->claim, h);
 *	full_fence();
 *	copy the records [consumer->tail, h), loading each field atomically;
 *	store_release(consumer->tail, h);
 *	if (load(ring->flags) & UMMUNOTIFY_RING_BACKLOG)
 *		read() until LAST;
 *	act on the events;
 *
 * You are then up to date while the counter equals c.
 */

/**
 * struct ummunotify_ring - the kernel's words
 * @head: position of the next record
 * @flags: UMMUNOTIFY_RING_*
 * @reserved: 0
 */
struct ummunotify_ring {
	__u64 head;
	__u32 flags;
	__u32 reserved;
};

/**
 * struct ummunotify_consumer - the consumer's words
 * @claim: the kernel merges nothing more into a record below this position
 * @tail: the kernel may reuse the slots below this position
 */
struct ummunotify_consumer {
	__u64 claim;
	__u64 tail;
};

/**
 * struct ummunotify_retiring_consumer - the consumer's words, with SETUP_RETIRING
 * @claim: as in struct ummunotify_consumer
 * @tail: likewise
 * @retired: 0, or the cookie of a watch that you have done with. Invalidating
 *	that watch ends it with no event. It counts against the limits until you
 *	pass it to REWATCH or UNWATCH.
 */
struct ummunotify_retiring_consumer {
	__u64 claim;
	__u64 tail;
	__u64 retired;
};

/* Report the first invalidation alone. The watch stays until UNWATCH. */
#define UMMUNOTIFY_WATCH_ONESHOT	(1U << 0)

/**
 * struct ummunotify_watch - one entry for UMMUNOTIFY_WATCH
 * @start: in: first byte
 * @end: in: one past the last byte; above @start
 * @cookie: in: names the watch; unique in the file
 * @flags: in: UMMUNOTIFY_WATCH_*
 * @status_index: out: which status word is this watch's
 * @token: out: that word's value until the watch is invalidated or removed, and
 *	never again
 */
struct ummunotify_watch {
	__u64 start;
	__u64 end;
	__u64 cookie;
	__u32 flags;
	__u32 status_index;
	__u64 token;
};

/**
 * struct ummunotify_batch - argument of UMMUNOTIFY_WATCH and UMMUNOTIFY_UNWATCH
 * @size: in: size of this structure
 * @flags: in: 0
 * @entries: in: address of an array: of struct ummunotify_watch for WATCH, of
 *	__u64 cookies for UNWATCH
 * @entry_size: in: size of one entry, exactly. These structures never grow; a
 *	later kind of entry would have a feature bit and a size of its own.
 * @count: in: number of entries
 * @done: out: the entries before this one took effect, and the others did not.
 *	If the call fails, its errno is about entry @done.
 * @reserved: in: 0
 */
struct ummunotify_batch {
	__u32 size;
	__u32 flags;
	__u64 entries;
	__u32 entry_size;
	__u32 count;
	__u32 done;
	__u32 reserved;
};

/**
 * struct ummunotify_rewatch - end a watch and make another in its place
 * @size: in: size of this structure
 * @flags: in: UMMUNOTIFY_WATCH_*
 * @cookie: in: an extended watch that has no seal. The new one's is one higher.
 * @start: in: first byte
 * @end: in: one past the last byte; above @start
 * @token: out: as in struct ummunotify_watch
 * @status_index: out: likewise
 * @reserved: in: 0
 *
 * This allocates nothing, and so is never refused for a limit. If it fails, the
 * old watch stays, unless the outputs could not be written.
 */
struct ummunotify_rewatch {
	__u32 size;
	__u32 flags;
	__u64 cookie;
	__u64 start;
	__u64 end;
	__u64 token;
	__u32 status_index;
	__u32 reserved;
};

/*
 * Recheck
 *
 * CLEARED says only that pages may have changed. A seal is the module's record
 * of which pages they were. While they are pinned, nobody else can be given
 * them, so a pin is still right if the same pages are mapped. So: watch, pin,
 * SEAL; and RECHECK when the status word has changed. Without a pin of the whole
 * range, the answers mean nothing.
 *
 * These calls fault pages in, but wait for no locked page and no userfaultfd
 * handler. Where they would have to, and where there are no ordinary pages,
 * they fail with ENODATA.
 */

/* The pin is writable. A page that awaits copy-on-write is then another page. */
#define UMMUNOTIFY_SEAL_WRITE		(1U << 0)

/**
 * struct ummunotify_seal - record the pages behind a watch
 * @size: in: size of this structure
 * @flags: in: UMMUNOTIFY_SEAL_*
 * @cookie: in: an extended watch, which from now on is not one-shot
 *
 * Fails with ESTALE if the watch has been invalidated, and with EEXIST if it has
 * a seal. EAGAIN means that an invalidation of the range may be in flight, and
 * leaves the watch as it was.
 */
struct ummunotify_seal {
	__u32 size;
	__u32 flags;
	__u64 cookie;
};

/**
 * struct ummunotify_recheck - make a sealed watch valid, if its pages are the same
 * @size: in: size of this structure
 * @flags: in: 0
 * @cookie: in: the watch
 * @token: out: replaces the watch's token. Compare it with the status word as
 *	usual, because there may have been another invalidation already.
 *
 * Fails with ESTALE if the pages differ, or after a cause other than CLEARED and
 * PROTECTION. That and ENODATA are final. EBUSY means that another thread is
 * rechecking or comparing this watch.
 */
struct ummunotify_recheck {
	__u32 size;
	__u32 flags;
	__u64 cookie;
	__u64 token;
};

/**
 * struct ummunotify_compare - ask whether some of a seal's pages are mapped now
 * @size: in: size of this structure
 * @flags: in: 0
 * @cookie: in: a watch with a seal, whatever has happened to it
 * @start: in: first byte, inside the watch
 * @end: in: one past the last byte; above @start and inside the watch
 *
 * Fails with ESTALE if a page differs. It makes nothing valid, so it is for
 * diagnosis and not for a cache.
 */
struct ummunotify_compare {
	__u32 size;
	__u32 flags;
	__u64 cookie;
	__u64 start;
	__u64 end;
};

/**
 * struct ummunotify_counts - what all users have done since the module was loaded
 * @size: in: size of this structure
 * @flags: in: 0
 * @watches: watches made
 * @unmapped: invalidations that were news to a watch, with this cause
 * @cleared: likewise
 * @device: likewise
 * @protection: likewise
 * @gone: likewise
 * @other: likewise
 * @seals: seals made
 * @kept: rechecks that made a watch valid again
 * @changed: rechecks that could not
 * @refused_watches: calls refused for max_user_watches
 * @refused_files: calls refused for max_user_files
 * @refused_pages: calls refused for max_user_pages
 */
struct ummunotify_counts {
	__u32 size;
	__u32 flags;
	__u64 watches;
	__u64 unmapped;
	__u64 cleared;
	__u64 device;
	__u64 protection;
	__u64 gone;
	__u64 other;
	__u64 seals;
	__u64 kept;
	__u64 changed;
	__u64 refused_watches;
	__u64 refused_files;
	__u64 refused_pages;
};

#endif /* _UAPI_LINUX_UMMUNOTIFY_H */
