// SPDX-License-Identifier: GPL-2.0
/*
 * Threads of an unprivileged user make random calls, valid and not, on shared files. Each must
 * succeed or fail with a documented errno, and a bystander's file must go on working.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "lib/fixture.h"

#define FEATURES_CALLED (ALL_FEATURES | UMMUNOTIFY_FEATURE_PROTECTION_CLEARS)
#define THREADS 4
#define FILES 3
/* The kinds of call from this one on are slow, and so are made less often. */
#define QUICK_KINDS 14
#define ARENA_PAGES 64
/* The module reads up to a page of an argument. */
#define LARGEST_PAGE 65536

static struct ummunotify_setup layout;
static int files[FILES];
static char *arena;
static long successes[17];

static uint64_t below(uint64_t *seed, uint64_t bound)
{
	return next_random(seed) % bound;
}

/* Usually `sensible`, and otherwise a value from some edge. */
static uint64_t mostly(uint64_t *seed, uint64_t sensible)
{
	const uint64_t edges[] = {
		0, 1, sensible - 1, sensible + 1, PAGE, INT32_MAX, 1ULL << 31, UINT32_MAX,
		1ULL << 47, 1ULL << 63, -PAGE, -1ULL, next_random(seed),
	};

	return below(seed, 12) ? sensible : edges[below(seed, ARRAY_SIZE(edges))];
}

static uint64_t some_address(uint64_t *seed)
{
	return mostly(seed, address(arena) + below(seed, ARENA_PAGES * PAGE));
}

/* The kernel writes through these, so the wild ones point nowhere or into the arena. */
static void *some_pointer(uint64_t *seed, void *sensible)
{
	void *wild[] = { NULL, (void *)-1UL, (void *)(1UL << 63), arena + ARENA_PAGES * PAGE - 12 };

	return below(seed, 12) ? sensible : wild[below(seed, ARRAY_SIZE(wild))];
}

static long random_batch(uint64_t *seed, int fd, bool watch)
{
	struct ummunotify_watch entries[40];
	__u64 cookies[40];
	struct { struct ummunotify_batch known; char excess[LARGEST_PAGE]; } batch;

	memset(batch.excess, 0, PAGE);
	batch.known = (struct ummunotify_batch){
		.size = mostly(seed, sizeof(batch.known)),
		.flags = mostly(seed, 0),
		.entries = address(some_pointer(seed, watch ? (void *)entries : cookies)),
		.entry_size = mostly(seed, watch ? sizeof(*entries) : sizeof(*cookies)),
		.count = below(seed, 20) ? below(seed, 1 + below(seed, 40)) : UINT32_MAX,
	};

	for (int i = 0; i < 40; i++) {
		entries[i].start = some_address(seed);
		entries[i].end = mostly(seed, entries[i].start + 1 + below(seed, 8 * PAGE));
		entries[i].flags = mostly(seed, below(seed, 2));
		entries[i].cookie = mostly(seed, below(seed, 200));
		cookies[i] = entries[i].cookie;
	}
	return ioctl(fd, watch ? UMMUNOTIFY_WATCH : UMMUNOTIFY_UNWATCH, some_pointer(seed, &batch));
}

/* Mostly about one of a few watches, which it first tries to make and to seal. */
static long random_recheck(uint64_t *seed, int fd, unsigned long command)
{
	const __u64 cookie = below(seed, 8), start = address(arena) + cookie * 4 * PAGE;
	const __u64 end = start + 5 * PAGE;
	struct ummunotify_watch watch = { .start = start, .end = end, .cookie = cookie };
	struct { struct ummunotify_rewatch known; char excess[LARGEST_PAGE]; } call;
	struct client client = { .fd = fd };
	size_t size = sizeof(call.known);

	if (!below(seed, 4))
		remove_region(&client, cookie);
	watch_batch(&client, &watch, 1, NULL);
	if (command != UMMUNOTIFY_SEAL && command != UMMUNOTIFY_REWATCH)
		seal(&client, cookie, below(seed, 2));
	memset(&call, 0, sizeof(call.known) + PAGE);
	/* Each of these structures is the start of that one, but for its outputs. */
	if (command == UMMUNOTIFY_COMPARE || command == UMMUNOTIFY_REWATCH) {
		call.known.start = mostly(seed, start + below(seed, PAGE));
		call.known.end = mostly(seed, start + below(seed, 6 * PAGE));
	} else if (command == UMMUNOTIFY_COUNTS) {
		size = sizeof(struct ummunotify_counts);
	}
	call.known.size = mostly(seed, size);
	call.known.flags = mostly(seed, 0);
	call.known.cookie = mostly(seed, cookie);
	return ioctl(fd, command, some_pointer(seed, &call));
}

static long random_mapping(uint64_t *seed, int fd)
{
	const __u64 areas[][2] = {
		{ 0, PAGE },
		{ layout.ring_offset, layout.ring_size },
		{ layout.consumer_offset, layout.consumer_size },
		{ layout.status_offset, layout.status_size },
	};
	const __u64 *area = areas[below(seed, 4)];
	size_t size = mostly(seed, area[1]);
	int rights = PROT_READ | (below(seed, 2) ? PROT_WRITE : 0);
	__u64 *words = mmap(NULL, size, rights,
			    MAP_POPULATE | (below(seed, 8) ? MAP_SHARED : MAP_PRIVATE), fd,
			    mostly(seed, area[0]));

	if (words == MAP_FAILED)
		return -1;
	for (int i = 0; (rights & PROT_WRITE) && i < 4; i++) {
		words[i % 2] = mostly(seed, words[i % 2] + below(seed, 4));
		words[2] = below(seed, 200);
		discard(arena + below(seed, ARENA_PAGES) * PAGE, PAGE);
	}
	return munmap(words, size);
}

/* Enough watches of one range for a walk that pauses, and enough discards to wear them out. */
static long crowd(uint64_t *seed, int fd)
{
	const size_t count = 1 + below(seed, 300);
	struct ummunotify_watch *entries = page_entries(arena, count, 0);
	__u64 *cookies = calloc(count, sizeof(*cookies)), first = next_random(seed);
	struct client client = { .fd = fd };
	__u32 done;
	int error;

	for (size_t i = 0; i < count; i++) {
		entries[i].end += 3 * PAGE;
		entries[i].cookie = first + i;
		cookies[i] = first + i;
	}
	error = watch_batch(&client, entries, count, &done);
	for (size_t i = 0; i < done; i += 8)
		seal(&client, cookies[i], 0);
	for (int left = below(seed, 40); left && !error; left--)
		discard(arena + below(seed, 3) * PAGE, PAGE);
	unwatch_batch(&client, cookies, done, NULL);
	free(cookies);
	free(entries);
	errno = error;
	return -!!error;
}

static long random_change(uint64_t *seed)
{
	char *start = arena + below(seed, ARENA_PAGES - 8) * PAGE;
	size_t length = below(seed, 8) * PAGE;

	switch (below(seed, 4)) {
	case 0:
		return mprotect(start, length, PROT_READ | PROT_WRITE | below(seed, 2) * PROT_EXEC);
	case 1:
		return mmap(start, length, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start ? 0 : -1;
	default:
		return madvise(start, length, MADV_DONTNEED);
	}
}

static void interrupt(__attribute__((unused)) int number)
{
}

/* A child is a stranger to `fd`. It sleeps on a file of its own, and dies with that open. */
static long in_a_child(uint64_t *seed, int fd)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	struct ummunotify_event event;
	struct client own;
	pid_t child = fork();

	if (child) {
		must(!wait_for(child));
		return 0;
	}
	must(read(fd, &event, sizeof(event)) > 0 && ioctl(fd, UMMUNOTIFY_QUERY, &event) < 0);
	own = (struct client){ .fd = open(DEVICE, O_RDONLY) };
	must(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL));
	must(!fcntl(own.fd, F_SETFL, O_ASYNC));
	for (int left = below(seed, 40); left; left--)
		must(!add_region(&own, arena, PAGE, left));
	must(!setitimer(ITIMER_REAL, &often, NULL));
	_exit(error_of(read(own.fd, &event, sizeof(event))) != EINTR);
}

static long reopen(uint64_t *seed, int fd)
{
	int fresh = open(DEVICE, O_NONBLOCK | (below(seed, 8) ? O_RDWR : O_RDONLY));

	must(fresh >= 0 && dup2(fresh, fd) == fd);
	return close(fresh);
}

static long random_call(uint64_t *seed, int kind)
{
	int fd = files[below(seed, FILES)];
	union {
		struct ummunotify_register_ioctl region;
		struct ummunotify_setup setup;
		__u64 cookie;
		char bytes[LARGEST_PAGE];
	} argument;
	void *pointer = some_pointer(seed, &argument);

	memset(&argument, 0, PAGE);
	switch (kind) {
	case 0:
		argument.region.start = some_address(seed);
		argument.region.end = some_address(seed);
		argument.region.user_cookie = below(seed, 200);
		return ioctl(fd, UMMUNOTIFY_REGISTER_REGION, pointer);
	case 1:
		argument.cookie = below(seed, 200);
		return ioctl(fd, UMMUNOTIFY_UNREGISTER_REGION, pointer);
	case 2:
		argument.setup.size = mostly(seed, sizeof(argument.setup));
		argument.setup.flags = mostly(seed, below(seed, 32) & 0x11);
		argument.setup.ring_slots = mostly(seed, 1 << below(seed, 5));
		return ioctl(fd,
			     below(seed, 2) ? UMMUNOTIFY_SETUP :
					      _IOC(below(seed, 4), UMMUNOTIFY_MAGIC,
						   below(seed, 15), below(seed, 2) * 4),
			     pointer);
	case 3:
	case 4:
		return random_batch(seed, fd, kind == 3);
	case 5:
		return read(fd, pointer, below(seed, 400));
	case 6:
		return random_mapping(seed, fd);
	case 7:
		return random_change(seed);
	case 9 ... 13:
		return random_recheck(seed, fd, UMMUNOTIFY_SEAL + kind - 9);
	case 14:
		return crowd(seed, fd);
	case 15:
		return in_a_child(seed, fd);
	case 16:
		return fdinfo(&(struct client){ .fd = fd }, "visits");
	default:
		if (!below(seed, 30))
			return reopen(seed, fd);
		return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, !below(seed, 20));
	}
}

static bool is_documented(int error, bool from_mmap)
{
	switch (error) {
	case E2BIG: case EACCES: case EAGAIN: case EBADF: case EBUSY: case EEXIST:
	case EFAULT: case EINVAL: case ENODATA: case ENOENT: case ENOSPC:
	case ENOTTY: case ENXIO: case ESTALE:
		return true;
	default:
		/* mmap() itself refuses absurd lengths and offsets. */
		return from_mmap && (error == ENOMEM || error == EOVERFLOW);
	}
}

static void *make_calls(void *argument)
{
	uint64_t seed = (uintptr_t)argument;

	for (long long left = setting("UMMUNOTIFY_CALLS", 1000 + many(4000)); left > 0; left--) {
		int kind = below(&seed, below(&seed, 20) ? QUICK_KINDS : ARRAY_SIZE(successes));

		if (random_call(&seed, kind) >= 0)
			__atomic_fetch_add(&successes[kind], 1, __ATOMIC_RELAXED);
		else
			must(is_documented(errno, kind == 6));
	}
	return NULL;
}

CLIENT_FIXTURE(unprivileged, become_user(NOBODY); open_ring(CLIENT, 16))

TEST_F_TIMEOUT(unprivileged, random_calls_harm_nobody, 3000)
{
	struct ummunotify_watch watch = add_watch(CLIENT, AT(0), PAGE, 1, 0);
	uintptr_t seed = setting("UMMUNOTIFY_SEED", 1);
	pthread_t threads[THREADS];

	TH_LOG("UMMUNOTIFY_SEED=%lu", seed);
	/* A feature that is added to the module must be added to the calls above. */
	ASSERT_EQ(0, query(CLIENT).features & ~(__u64)FEATURES_CALLED);
	/* On an old kernel a fork would invalidate the watch. */
	ASSERT_EQ(0, madvise(AT(0), FIXTURE_PAGES * PAGE, MADV_DONTFORK));
	layout = CLIENT->setup;
	arena = map_pages(ARENA_PAGES);
	for (int i = 0; i < FILES; i++)
		files[i] = open(DEVICE, O_RDWR | O_NONBLOCK);
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, make_calls,
					    (void *)(seed * THREADS + i)));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	for (size_t kind = 0; kind < ARRAY_SIZE(successes); kind++)
		EXPECT_LT(0, successes[kind]);
	EXPECT_TRUE(is_valid(CLIENT, &watch));
	ASSERT_EQ(0, munmap(AT(0), PAGE));
	EXPECT_TRUE(only_event_is(CLIENT, 1, HINT | UNMAPPED, AT(0), PAGE));
}

TEST_HARNESS_MAIN
