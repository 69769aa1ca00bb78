// SPDX-License-Identifier: GPL-2.0
#include <grp.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "util.h"

size_t huge_page_size(void)
{
	static size_t size;

	if (!size)
		size = read_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "");
	return size;
}

char *reserve(size_t length)
{
	char *start = mmap(NULL, length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	must(start != MAP_FAILED);
	must(!madvise(start, length, MADV_NOHUGEPAGE));
	return start;
}

char *map_pages(size_t count)
{
	char *start = reserve((count + 2) * PAGE) + PAGE;

	must(!mprotect(start - PAGE, PAGE, PROT_NONE));
	must(!mprotect(start + count * PAGE, PAGE, PROT_NONE));
	for (size_t page = 0; page < count; page++)
		start[page * PAGE] = 1;
	return start;
}

void discard(void *start, size_t length)
{
	must(!madvise(start, length, MADV_DONTNEED));
}

void wait_until_asleep(pid_t id)
{
	char path[64], state = 'R';

	snprintf(path, sizeof(path), "/proc/%d/stat", id);
	while (state != 'S') {
		FILE *file = fopen(path, "r");

		must(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
		must(state != 'Z');
		fclose(file);
		sched_yield();
	}
}

static sigjmp_buf after_signal;

static void jump_back(int signal)
{
	siglongjmp(after_signal, signal);
}

bool read_raises(const void *byte, int number)
{
	if (sigsetjmp(after_signal, 1)) {
		signal(number, SIG_DFL);
		return true;
	}
	signal(number, jump_back);
	(void)__atomic_load_n((const char *)byte, __ATOMIC_SEQ_CST);
	signal(number, SIG_DFL);
	return false;
}

void become_user(uid_t uid)
{
	must(!setgroups(0, NULL) && !setgid(uid) && !setuid(uid));
	/* Or /proc/self would stay root's. */
	must(!prctl(PR_SET_DUMPABLE, 1));
}

long long setting(const char *name, long long fallback)
{
	const char *text = getenv(name);
	long long value;
	char *end;

	if (!text)
		return fallback;
	value = strtoll(text, &end, 10);
	must_hold(*text && !*end, name, __FILE__, __LINE__);
	return value;
}

size_t many(size_t count)
{
	return count / setting("UMMUNOTIFY_SHRINK", 1);
}

/* The high half of a linear congruential generator, twice. */
uint64_t next_random(uint64_t *state)
{
	uint64_t value = 0;

	for (int half = 0; half < 2; half++) {
		*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
		value = value << 32 | *state >> 32;
	}
	return value;
}
