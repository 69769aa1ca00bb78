// SPDX-License-Identifier: GPL-2.0
/*
 * Threads of an unprivileged user make random calls, valid and not, on shared files. Each must
 * succeed or fail with a documented errno, and a bystander's file must go on working.
 */
#include <pthread.h>

#include "lib/fixture.h"

#define THREADS 4
#define FILES 3
#define ARENA_PAGES 64
/* The module reads up to a page of an argument. */
#define LARGEST_PAGE 65536

static struct ummunotify_setup layout;
static int files[FILES];
static char *arena;
static long successes[9];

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
		discard(arena + below(seed, ARENA_PAGES) * PAGE, PAGE);
	}
	return munmap(words, size);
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
		argument.setup.flags = mostly(seed, below(seed, 2));
		argument.setup.ring_slots = mostly(seed, 1 << below(seed, 5));
		return ioctl(fd,
			     below(seed, 2) ? UMMUNOTIFY_SETUP :
					      _IOC(below(seed, 4), UMMUNOTIFY_MAGIC,
						   below(seed, 10), below(seed, 2) * 4),
			     pointer);
	case 3:
	case 4:
		return random_batch(seed, fd, kind == 3);
	case 5:
		return read(fd, pointer, below(seed, 400));
	case 6:
		return random_mapping(seed, fd);
	case 7:
		return madvise(arena + below(seed, ARENA_PAGES - 8) * PAGE, below(seed, 8) * PAGE,
			       MADV_DONTNEED);
	default:
		return below(seed, 30) ? poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) :
					 reopen(seed, fd);
	}
}

static bool is_documented(int error, bool from_mmap)
{
	switch (error) {
	case E2BIG: case EACCES: case EAGAIN: case EBADF: case EBUSY: case EEXIST:
	case EFAULT: case EINVAL: case ENOENT: case ENOTTY: case ENXIO:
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
		int kind = below(&seed, ARRAY_SIZE(successes));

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
