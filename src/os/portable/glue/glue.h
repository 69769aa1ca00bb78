/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that passes between the C glue and the prebuilt Rust code. `make bindings` makes sys.rs from
 * this file.
 *
 * One build of the Rust code serves every kernel, so nothing here may depend on a kernel's version
 * or configuration. The kernel's own structures are passed by pointer only. Calls that return an
 * int return 0 or a negative errno.
 */
#ifndef UMMUNOTIFY_GLUE_H
#define UMMUNOTIFY_GLUE_H

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#endif

struct iov_iter;
struct mutex;
struct seq_file;
struct spinlock;
struct umn_device;
struct umn_notifier;
struct umn_waiters;

/* Room for a struct lock_class_key. */
struct umn_lock_key {
	unsigned long words[4];
};

struct umn_opener {
	unsigned int user;
	unsigned int namespace_owner;
	bool read_write;
};

struct umn_mapping {
	unsigned long space;
	unsigned long offset;
	unsigned long bytes;
	bool shared;
	/* The answer. */
	bool writable;
	bool inherited;
};

enum umn_readiness {
	UMN_IDLE,
	UMN_READABLE,
	UMN_HUNG_UP,
};

enum umn_change {
	UMN_UNMAP,
	UMN_CLEAR,
	UMN_MAPPING_PROTECTION,
	UMN_PAGE_PROTECTION,
	UMN_TO_DEVICE,
	UMN_UNKNOWN,
};

struct umn_invalidation {
	unsigned long start;
	unsigned long end;
	enum umn_change change;
	bool is_start;
	bool may_sleep;
};

/* services.c */
/* Aligned to 8 bytes. */
void *umn_alloc(size_t size, bool charged);
void umn_free(void *memory);
/* Zeroed, from vmalloc, and charged to the cgroup if the kernel can. The size is not zero. */
void *umn_alloc_pages(size_t size, bool for_userspace);
void umn_free_pages(void *memory);
int umn_copy_from_user(void *to, unsigned long from, size_t size);
int umn_copy_to_user(unsigned long to, const void *from, size_t size);

struct spinlock *umn_spinlock_new(const char *name, struct umn_lock_key *key);
void umn_spinlock_free(struct spinlock *lock);
void umn_spinlock_lock(struct spinlock *lock);
void umn_spinlock_unlock(struct spinlock *lock);
struct mutex *umn_mutex_new(const char *name, struct umn_lock_key *key);
void umn_mutex_free(struct mutex *lock);
void umn_mutex_lock(struct mutex *lock);
void umn_mutex_unlock(struct mutex *lock);

/* Zero for a kernel thread. */
unsigned long umn_current_space(void);
void umn_space_grab(unsigned long space);
void umn_space_drop(unsigned long space);
bool umn_space_is_alive(unsigned long space);
unsigned long umn_untagged(unsigned long address);
/* Returns how many pages it named. */
size_t umn_identify_pages(unsigned long start, void **ids, int count, bool write, bool may_fault);
unsigned long umn_total_ram_pages(void);
bool umn_fatal_signal_pending(void);
void umn_yield_cpu(void);
void umn_report_panic(const char *file, size_t file_length, unsigned int line);

/* device.c */
int umn_device_register(const char *name, unsigned short mode, const void *device,
			struct umn_device **registered);
void umn_device_deregister(struct umn_device *registered);
size_t umn_room(struct iov_iter *buffer);
int umn_append(struct iov_iter *buffer, const void *bytes, size_t size);
void umn_describe_line(struct seq_file *output, const char *name, unsigned long value);
/* Unlocks the lock, which the caller holds. */
int umn_waiters_wait(struct umn_waiters *waiters, struct spinlock *lock);
void umn_waiters_wake(struct umn_waiters *waiters, bool hung_up);
void umn_waiters_wake_reader(struct umn_waiters *waiters);
void umn_waiters_get(struct umn_waiters *waiters);
void umn_waiters_put(struct umn_waiters *waiters);

/* notifier.c */
bool umn_protection_replaces_pages(void);
/* Ends by calling umn_rust_free_listener(): at once if it fails, and otherwise after the put. */
int umn_notifier_attach(void *listener, bool mappings_locked, struct umn_notifier **attached);
void umn_notifier_put(struct umn_notifier *attached);
void umn_await_callbacks(void);

/* entry.rs: what the glue calls. */
int umn_rust_load(void **module);
void umn_rust_unload(void *module);
/* Takes over one reference to the waiters, even if it fails. */
int umn_rust_open(const void *device, const struct umn_opener *opener,
		  struct umn_waiters *waiters, void **file);
void umn_rust_close(void *file);
int umn_rust_ioctl(const void *file, unsigned int command, unsigned long argument);
/* Returns the number of bytes, or a negative errno. */
long umn_rust_read(const void *file, struct iov_iter *buffer, bool may_wait);
enum umn_readiness umn_rust_poll(const void *file);
void umn_rust_describe(const void *file, struct seq_file *output);
/* The caller holds the mapping lock of the mapping's address space, for writing. */
int umn_rust_mmap(const void *file, struct umn_mapping *mapping);
void umn_rust_mapped(const void *file, unsigned long offset);
void umn_rust_unmapped(const void *file, unsigned long offset);
/* Returns an address from vmalloc, or null. */
void *umn_rust_page(const void *file, unsigned long offset);
void umn_rust_invalidate(const void *listener, const struct umn_invalidation *call);
void umn_rust_release(const void *listener);
void umn_rust_free_listener(void *listener);

#endif
