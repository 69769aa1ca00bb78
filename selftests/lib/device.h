/* SPDX-License-Identifier: GPL-2.0 */
/* A client of the device, written against the header alone. Calls return 0 or an errno. */
#ifndef SELFTESTS_DEVICE_H
#define SELFTESTS_DEVICE_H

#include <poll.h>
#include <sys/ioctl.h>

#include <linux/ummunotify.h>

#include "util.h"

#define DEVICE "/dev/ummunotify"
#define HINT UMMUNOTIFY_EVENT_FLAG_HINT
#define MERGED UMMUNOTIFY_EVENT_FLAG_MERGED
#define UNMAPPED UMMUNOTIFY_CAUSE_UNMAPPED
#define CLEARED UMMUNOTIFY_CAUSE_CLEARED
#define PROTECTION UMMUNOTIFY_CAUSE_PROTECTION
#define ALL_FEATURES \
	(UMMUNOTIFY_FEATURE_RING | UMMUNOTIFY_FEATURE_WATCH | UMMUNOTIFY_FEATURE_RECHECK | \
	 UMMUNOTIFY_FEATURE_REWATCH | UMMUNOTIFY_FEATURE_COUNTS)

struct client {
	int fd;
	__u64 *counter;
	struct ummunotify_setup setup;
	struct ummunotify_ring *ring;
	struct ummunotify_event *records;
	struct ummunotify_consumer *consumer;
	__u64 *status;
};

/* Each opens the device nonblocking, and maps the counter. */
void open_classic(struct client *client);
/* Maps all but the consumer page, so read() is the consumer. */
void open_extended(struct client *client, __u32 ring_slots, __u32 flags);
void open_ring(struct client *client, __u32 ring_slots);

void map_consumer(struct client *client);
void unmap_consumer(struct client *client);
void close_client(struct client *client);

int add_region(struct client *client, const void *start, size_t length, __u64 cookie);
int remove_region(struct client *client, __u64 cookie);

int watch_batch(struct client *client, struct ummunotify_watch *entries, __u32 count, __u32 *done);
int unwatch_batch(struct client *client, __u64 *cookies, __u32 count, __u32 *done);
/* Entries for pages 0, stride, 2 * stride... from `start`, with cookies 0, 1, 2... */
struct ummunotify_watch *page_entries(const char *start, size_t count, size_t stride);
/* These must succeed. */
struct ummunotify_watch *watch_pages(struct client *client, const char *start, size_t count);
struct ummunotify_watch add_watch(struct client *client, const void *start, size_t length,
				  __u64 cookie, __u32 flags);
void remove_watch(struct client *client, __u64 cookie);
bool is_valid(const struct client *client, const struct ummunotify_watch *watch);

/* Makes `watch` describe the one that takes its place. */
int rewatch(struct client *client, struct ummunotify_watch *watch, const void *start, size_t length,
	    __u32 flags);
/* For a file that was set up with RETIRING. */
void retire(struct client *client, __u64 cookie);

int seal(struct client *client, __u64 cookie, __u32 flags);
/* Gives `watch` its new token. */
int recheck(struct client *client, struct ummunotify_watch *watch);
int compare(struct client *client, __u64 cookie, const void *start, size_t length);

__u64 counter(const struct client *client);
short poll_now(const struct client *client);
long long fdinfo(const struct client *client, const char *field);
struct ummunotify_query query(const struct client *client);
struct ummunotify_counts counts(const struct client *client);
/* Whether a change of protection can replace a pinned page here, and so counts as CLEARED. */
bool protection_clears(const struct client *client);

/* Each stores INVAL events, of which there must be no more than `room`, and counts them. */
size_t read_events(struct client *client, struct ummunotify_event *events, size_t room);
size_t consume_ring(struct client *client, struct ummunotify_event *events, size_t room);
/* By whichever route the client has. */
size_t take_events(struct client *client, struct ummunotify_event *events, size_t room);

/* Whether the event is as given. If not, prints both. */
bool event_is(const struct ummunotify_event *event, __u64 cookie, __u32 flags,
	      const void *start, size_t length);
/* Takes all events, and says whether there was just one, as given. */
bool only_event_is(struct client *client, __u64 cookie, __u32 flags,
		   const void *start, size_t length);
bool has_no_event(struct client *client);
/* Takes all events, and says whether they named each cookie below `count` exactly once. */
bool each_cookie_once(struct client *client, size_t count);

#endif
