/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libummunotify: a registration cache that is never stale, and the memory monitor under it.
 *
 * Functions that return int give 0 or a positive errno, unless they say otherwise, and
 * ummunotify_last_error() then has a message. A null pointer is EINVAL.
 */

#ifndef UMMUNOTIFY_H
#define UMMUNOTIFY_H

/* Generated from tools/libummunotify/src/capi by `make bindings`. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 Rights beyond local reading. The values are those of `IBV_ACCESS_*`, which you may pass instead.
 */
#define UMMUNOTIFY_ACCESS_LOCAL_WRITE 1

#define UMMUNOTIFY_ACCESS_REMOTE_WRITE 2

#define UMMUNOTIFY_ACCESS_REMOTE_READ 4

#define UMMUNOTIFY_ACCESS_REMOTE_ATOMIC 8

#define UMMUNOTIFY_ACCESS_WINDOW_BIND 16

/*
 Not a right. This and libibverbs' other optional flags go to the backend, and a registration
 serves only requests with the same optional flags.
 */
#define UMMUNOTIFY_ACCESS_RELAXED_ORDERING 1048576

/*
 Fail to open if the device does, rather than run uncached.
 */
#define UMMUNOTIFY_CACHE_STRICT 1

/*
 Start a thread that unpins dead entries.
 */
#define UMMUNOTIFY_CACHE_THREAD 2

/*
 For verbs: add `IBV_ACCESS_RELAXED_ORDERING` to every registration.
 */
#define UMMUNOTIFY_CACHE_RELAXED_ORDERING 4

/*
 Give each handle exactly the rights that it asked for. Otherwise a merged registration has the
 rights of all its parts, over all its pages.
 */
#define UMMUNOTIFY_CACHE_SEPARATE_RIGHTS 8

/*
 For your own backend: every page of a registration stays pinned for as long as it lasts. Only
 then can the cache find that a report was needless, and keep the registration.
 */
#define UMMUNOTIFY_CACHE_PINS_PAGES 16

/*
 Go on reporting after the first invalidation.
 */
#define UMMUNOTIFY_RANGE_REPEAT 1

/*
 Why a range was invalidated. The values are those of `UMMUNOTIFY_CAUSE_*` in
 `<linux/ummunotify.h>`. These names have nothing to do with the hits of a cache.
 */
#define UMMUNOTIFY_HIT_UNMAPPED 256

#define UMMUNOTIFY_HIT_CLEARED 512

#define UMMUNOTIFY_HIT_DEVICE 1024

#define UMMUNOTIFY_HIT_OTHER 8192

/*
 A registration cache. Any thread may use it.
 */
struct ummunotify_cache;

/*
 For runtimes that keep a cache of their own. Any thread may use it.
 */
struct ummunotify_monitor;

/*
 A watched range.
 */
struct ummunotify_range;

/*
 Pins and unpins memory. The calls may come from several threads at once, with no lock held.
 */
struct ummunotify_backend {
  /*
   Passed to both functions.
   */
  void *context;
  /*
   Returns 0 or an errno. On `ENOMEM` or `EAGAIN` the cache evicts, and tries again.
   */
  int (*register_memory)(void *context,
                         void *start,
                         size_t length,
                         uint32_t access,
                         void **registration);
  /*
   Called once for each registration. Its memory may have been unmapped by then.
   */
  void (*deregister_memory)(void *context, void *registration);
};

/*
 All zero gives the defaults.
 */
struct ummunotify_cache_options {
  /*
   `UMMUNOTIFY_CACHE_*`
   */
  uint32_t flags;
  /*
   The most registrations to cache; 0 for no limit.
   */
  size_t max_entries;
  /*
   The most bytes to pin, beyond the pages that handles in use asked for; 0 for no limit.
   */
  size_t max_bytes;
  /*
   The longest registration to make by merging; 0 for no limit, and 1 for no merging.
   */
  uint64_t max_merged_bytes;
  /*
   Must be zero.
   */
  uint64_t reserved[3];
};

/*
 Keeps a registration for a transfer, even if the cache drops it meanwhile.
 */
struct ummunotify_handle {
  /*
   What the backend made. For verbs it is a `struct ibv_mr *`.
   */
  void *registration;
  /*
   The registered range, which may be more than was asked for.
   */
  void *start;
  size_t length;
  /*
   The cache's own. Null once the handle is released.
   */
  void *entry;
  const struct ummunotify_cache *cache;
};

/*
 What a cache has done, and what it holds.
 */
struct ummunotify_statistics {
  uint64_t hits;
  uint64_t misses;
  /*
   Invalidated registrations, by cause.
   */
  uint64_t unmapped;
  uint64_t cleared;
  uint64_t moved_to_device;
  uint64_t other;
  uint64_t evictions;
  /*
   Registrations that lookups can find.
   */
  uint64_t entries;
  /*
   The size of all registrations, including those that only a handle keeps.
   */
  uint64_t pinned_bytes;
  /*
   Times that a recheck found the same pages, and so kept a registration.
   */
  uint64_t kept;
  uint64_t reserved[6];
};

/*
 A range to watch.
 */
struct ummunotify_request {
  const void *address;
  size_t length;
  /*
   Anything. It comes back with each invalidation of the range.
   */
  void *context;
};

/*
 One or more invalidations of a range that is being watched.
 */
struct ummunotify_invalidation {
  struct ummunotify_range *range;
  /*
   The pointer that the range was watched with.
   */
  void *context;
  /*
   The smallest range that covers the invalidations. Its address has no tag.
   */
  void *start;
  size_t length;
  /*
   `UMMUNOTIFY_HIT_*`
   */
  uint32_t causes;
  uint32_t reserved[3];
};

/*
 One or more invalidations of a range, which is named by its id. Despite the name, this is not a
 hit of a cache.
 */
struct ummunotify_hit {
  /*
   The `ummunotify_range_id` of the range, which may have been unwatched since.
   */
  uint64_t id;
  /*
   The smallest range that covers the invalidations.
   */
  void *start;
  size_t length;
  /*
   `UMMUNOTIFY_HIT_*`
   */
  uint32_t causes;
};

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 Makes a cache over your own backend, which is copied. `options` may be null. With no device it
 says so on standard error, once, and runs uncached.
 */
int ummunotify_cache_open(const struct ummunotify_backend *backend,
                          const struct ummunotify_cache_options *options,
                          struct ummunotify_cache **cache);

/*
 Makes a cache over libibverbs. `pd` is a `struct ibv_pd *`, and must outlive the cache.
 `options` may be null.
 */
int ummunotify_cache_open_verbs(void *pd,
                                const struct ummunotify_cache_options *options,
                                struct ummunotify_cache **cache);

/*
 Deregisters everything and frees the cache, which no other thread may be using. While a handle
 is out it fails with `EBUSY`, and the cache stays usable.
 */
int ummunotify_cache_close(struct ummunotify_cache *cache);

/*
 Fills in `handle` with a registration that covers the range, with at least `access`. A hit makes
 no system call, allocates nothing and takes no lock. Get a new handle for each transfer.

 If `length` is 0, `address` is ignored. The registration is then of a page of the cache's own
 that holds nothing, so that an empty message has a valid key like any other.
 */
int ummunotify_cache_get(const struct ummunotify_cache *cache,
                         const void *address,
                         size_t length,
                         uint32_t access,
                         struct ummunotify_handle *handle);

/*
 Looks up a range as `ummunotify_cache_get` does, but returns `ENOENT` rather than register it.
 That counts as no miss, and leaves the message of `ummunotify_last_error` as it was.

 It can overlook a registration at the moment when another thread is changing the cache.
 */
int ummunotify_cache_find(const struct ummunotify_cache *cache,
                          const void *address,
                          size_t length,
                          uint32_t access,
                          struct ummunotify_handle *handle);

/*
 Ends a handle, once its transfer is complete, and zeroes it. A handle may be moved, but only one
 copy may be released.
 */
int ummunotify_handle_release(struct ummunotify_handle *handle);

/*
 Unpins the idle entries whose memory has gone. With nothing to do, it takes no lock.
 */
int ummunotify_cache_progress(const struct ummunotify_cache *cache);

/*
 Drops every entry that overlaps the range. Registrations in use last until their release.

 This is for what the kernel does not report, such as a device's memory being freed, and for
 taking a key back from peers.
 */
int ummunotify_cache_invalidate(const struct ummunotify_cache *cache,
                                const void *address,
                                size_t length);

/*
 Empties the cache. Registrations in use last until their release.
 */
int ummunotify_cache_flush(const struct ummunotify_cache *cache);

/*
 Gives a descriptor that polls readable when `ummunotify_cache_progress` has work, or -1 if the
 cache runs uncached. Do not read or close it.
 */
int ummunotify_cache_fd(const struct ummunotify_cache *cache);

/*
 Tells what the cache has done, and what it holds. It takes time in proportion to the most
 entries that the cache has held.
 */
int ummunotify_cache_statistics(const struct ummunotify_cache *cache,
                                struct ummunotify_statistics *statistics);

/*
 Opens `/dev/ummunotify`, for a runtime that keeps a cache of its own.
 */
int ummunotify_monitor_open(struct ummunotify_monitor **monitor);

/*
 Frees the monitor. It first stops the monitor's thread, if there is one, and waits for it. The
 monitor's ranges go on working until each is unwatched.
 */
int ummunotify_monitor_close(struct ummunotify_monitor *monitor);

/*
 Gives a descriptor that polls readable while invalidations are pending, or -1. Do not read or
 close it.
 */
int ummunotify_monitor_fd(const struct ummunotify_monitor *monitor);

/*
 Watches a range. Do this before pinning it, or a replacement can slip in between. `flags` is 0
 or `UMMUNOTIFY_RANGE_REPEAT`.
 */
int ummunotify_monitor_watch(const struct ummunotify_monitor *monitor,
                             const void *address,
                             size_t length,
                             uint32_t flags,
                             struct ummunotify_range **range);

/*
 Watches `count` ranges in one batch, each with a pointer of your own. It fills in `ranges` in
 the order of `requests`. If it fails, nothing is watched and `ranges` is all null. `flags` is 0
 or `UMMUNOTIFY_RANGE_REPEAT`.
 */
int ummunotify_monitor_watch_all(const struct ummunotify_monitor *monitor,
                                 const struct ummunotify_request *requests,
                                 size_t count,
                                 uint32_t flags,
                                 struct ummunotify_range **ranges);

/*
 Ends `count` watches in one batch, and frees their ranges. It passes over null pointers, and
 sets the others to null.
 */
int ummunotify_monitor_unwatch_all(const struct ummunotify_monitor *monitor,
                                   struct ummunotify_range **ranges,
                                   size_t count);

/*
 Tells whether the range still has the pages that it had when it was watched. It is false by the
 time that the replacing call returns, and in a fork child. It takes no lock and no system call.
 */
bool ummunotify_range_is_valid(const struct ummunotify_range *range);

/*
 Gives the number that names the range in `ummunotify_monitor_drain`. A monitor never reuses an
 id, and never gives 0.
 */
uint64_t ummunotify_range_id(const struct ummunotify_range *range);

/*
 Gives the pointer that the range was watched with, or null.
 */
void *ummunotify_range_context(const struct ummunotify_range *range);

/*
 Ends the watch, and frees the range.
 */
int ummunotify_range_unwatch(struct ummunotify_range *range);

/*
 Takes up to `capacity` pending invalidations, and sets `count` to how many. It does not wait,
 and `count` is less than `capacity` only if none are left. A caller that keeps up makes no
 system call.

 Ranges that were unwatched before the call are left out. If other threads watch or unwatch, hold
 one lock around their calls, and around this call and the use of its results.
 */
int ummunotify_monitor_read(const struct ummunotify_monitor *monitor,
                            struct ummunotify_invalidation *invalidations,
                            size_t capacity,
                            size_t *count);

/*
 Calls `visit` for each pending invalidation, with no lock held. A caller that keeps up makes no
 system call.
 */
int ummunotify_monitor_drain(const struct ummunotify_monitor *monitor,
                             void (*visit)(void *context, const struct ummunotify_hit *hit),
                             void *context);

/*
 Starts a thread that calls `react` when invalidations have been pending for `delay_ms`. `react`
 should read them, or it is called again. It must not close the monitor. The thread takes no
 signals, and lasts until the monitor is closed. A second call fails with `EBUSY`.

 Use this to let go of dead registrations. It is no substitute for `ummunotify_range_is_valid`,
 because the thread can lag.
 */
int ummunotify_monitor_listen(const struct ummunotify_monitor *monitor,
                              uint32_t delay_ms,
                              void (*react)(void *context),
                              void *context);

/*
 Has the module record a registration's pages, so that `ummunotify_handle_check` can tell a
 needless report from a replacement. Do this for a handle that will be held for long, as by a
 window. It takes time in proportion to the registration.

 It fails if the registration is not cached or has been invalidated, if it is not of ordinary
 memory, and at a limit of the module. The handle still works.
 */
int ummunotify_handle_seal(const struct ummunotify_handle *handle);

/*
 Tells whether a handle is still good for `length` bytes at `address`. It returns 0 if they have
 the pages that were pinned, `ESTALE` if they have others, `EFAULT` if they are not all mapped,
 and `ENODATA` if it cannot tell. Those answers leave the message of `ummunotify_last_error` as
 it was.

 While nothing has been reported, it makes no system call. After a report, it needs a seal.
 */
int ummunotify_handle_check(const struct ummunotify_handle *handle,
                            const void *address,
                            size_t length);

/*
 Has the module record which pages a range has, for `ummunotify_range_recheck`. The whole range
 must be pinned, from before this call until the last recheck. `writable` says whether that pin
 is. From now on every invalidation of the range is reported.

 Sealing costs nearly as much as a registration. So seal only where a registration was once
 lost to `UMMUNOTIFY_HIT_CLEARED` alone. If it fails, the range is as it was.
 */
int ummunotify_range_seal(const struct ummunotify_range *range, bool writable);

/*
 Makes a sealed range valid again if it has the same pages, and tells whether it is valid. It
 faults in the part that was reported, so call it when the memory is about to be used.
 */
bool ummunotify_range_recheck(const struct ummunotify_range *range);

/*
 Describes this thread's latest failure, in a sentence that names the cause. The text lasts until
 its next failure.
 */
const char *ummunotify_last_error(void);

/*
 The version of the library that is loaded, such as "1.2.3". The text is never freed.
 */
const char *ummunotify_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* UMMUNOTIFY_H */
