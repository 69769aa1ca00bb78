// SPDX-License-Identifier: GPL-2.0
/* What an admin sees: limits in sysfs, counts since load, and tracepoints. */
#include <sys/mount.h>

#include "lib/fixture.h"
#include "lib/module.h"
#include "lib/threads.h"

#define LIMIT(name) "/sys/module/ummunotify/parameters/max_user_" name
#define TRACING "/sys/kernel/tracing/"
#define ONLINE "/sys/devices/system/cpu/cpu%d/online"

FIXTURE(admin) { struct client client; char *pages; };

FIXTURE_SETUP(admin)
{
	reload_module("");
	self->pages = map_pages(FIXTURE_PAGES);
	open_ring(CLIENT, 4);
}

/* Enabling a tracepoint patches code, which an emulator with several threads may get wrong. */
static void set_other_cpus(const char *online)
{
	char path[64];

	for (int cpu = 1; snprintf(path, sizeof(path), ONLINE, cpu) && exists(path); cpu++)
		write_file(path, online);
}

FIXTURE_TEARDOWN_PARENT(admin)
{
	if (exists(TRACING "events/ummunotify"))
		write_file(TRACING "events/ummunotify/enable", "0");
	set_other_cpus("1");
	reload_module("");
}

TEST_F(admin, reads_the_limits_in_force)
{
	EXPECT_EQ(query(CLIENT).max_user_watches, (__u64)read_number(LIMIT("watches"), ""));
	EXPECT_EQ(query(CLIENT).max_user_pages, (__u64)read_number(LIMIT("pages"), ""));
	write_file(LIMIT("files"), "7\n");
	EXPECT_EQ(7, query(CLIENT).max_user_files);
	write_file(LIMIT("files"), "0");
	EXPECT_EQ(4096, read_number(LIMIT("files"), ""));
	EXPECT_EQ(EINVAL, error_of(write(open(LIMIT("files"), O_WRONLY), "-1", 2)));
	become_user(NOBODY);
	EXPECT_EQ(4096, read_number(LIMIT("files"), ""));
	EXPECT_EQ(EACCES, error_of(open(LIMIT("files"), O_WRONLY)));
}

TEST_F(admin, lower_limit_refuses_more_and_takes_nothing_away)
{
	struct ummunotify_watch *watches = watch_pages(CLIENT, AT(0), 4);
	struct ummunotify_counts seen;

	write_file(LIMIT("watches"), "3");
	write_file(LIMIT("files"), "1");
	write_file(LIMIT("pages"), "1");
	EXPECT_TRUE(is_valid(CLIENT, &watches[3]));
	EXPECT_EQ(ENOSPC, add_region(CLIENT, AT(0), PAGE, 10));
	remove_watch(CLIENT, 0);
	EXPECT_EQ(ENOSPC, add_region(CLIENT, AT(0), PAGE, 10));
	EXPECT_EQ(EMFILE, error_of(open(DEVICE, O_RDONLY)));
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(ENOSPC, seal(CLIENT, 1, 0));
	seen = counts(CLIENT);
	EXPECT_EQ(2, seen.refused_watches);
	EXPECT_EQ(1, seen.refused_files);
	EXPECT_EQ(3, seen.refused_pages);

	write_file(LIMIT("watches"), "4");
	EXPECT_EQ(0, add_region(CLIENT, AT(0), PAGE, 10));
}

TEST_F(admin, seal_gives_its_pages_back)
{
	/* Seals stop at 6 of 8. The ring, its copy and the consumer have 4, and status words 1. */
	write_file(LIMIT("pages"), "8");
	watch_pages(CLIENT, AT(0), 2);
	EXPECT_EQ(0, seal(CLIENT, 0, 0));
	EXPECT_EQ(ENOSPC, seal(CLIENT, 1, 0));
	remove_watch(CLIENT, 0);
	EXPECT_EQ(0, seal(CLIENT, 1, 0));
}

/* Three watches, of which one is kept, one changed and one unmapped. */
static void do_some_work(char *pages)
{
	struct ummunotify_watch *watches;
	struct client client;

	memset(pages, 1, 3 * PAGE);
	open_ring(&client, 4);
	watches = watch_pages(&client, pages, 3);
	must(!seal(&client, 0, 0) && !seal(&client, 1, 0));
	must(!madvise(pages, PAGE, MADV_FREE) && !recheck(&client, &watches[0]));
	discard(pages + PAGE, PAGE);
	must(recheck(&client, &watches[1]) == ESTALE && !munmap(pages + 2 * PAGE, PAGE));
	close_client(&client);
}

TEST_F(admin, counts_outlive_processes_and_cover_all_cpus)
{
	struct ummunotify_counts seen;

	for (int cpu = 0; cpu < 2; cpu++) {
		pid_t child = fork();

		if (!child) {
			run_on_cpu(cpu);
			become_user(NOBODY);
			do_some_work(AT(0));
			_exit(0);
		}
		ASSERT_EQ(0, wait_for(child));
	}
	seen = counts(CLIENT);
	EXPECT_EQ(6, seen.watches);
	EXPECT_EQ(4, seen.seals);
	EXPECT_EQ(2, seen.kept);
	EXPECT_EQ(2, seen.changed);
	EXPECT_EQ(2, seen.unmapped);
	EXPECT_LE(4, seen.cleared);
	EXPECT_EQ(0, seen.device + seen.protection + seen.gone + seen.other);
}

static bool has_line(const char *trace, const char *event, int cookie, char *page, const char *end)
{
	char line[256];

	snprintf(line, sizeof(line), "ummunotify_%s: cookie=%#x start=%p end=%p%s\n", event, cookie,
		 page, page + PAGE, end);
	return strstr(trace, line);
}

TEST_F(admin, traces_a_watch_an_invalidation_and_a_recheck)
{
	static char trace[65536];
	FILE *file;

	if (!exists(TRACING "trace") && mount("none", TRACING, "tracefs", 0, NULL))
		SKIP(return, "this kernel has no tracing");
	set_other_cpus("0");
	fclose(fopen(TRACING "trace", "w"));
	write_file(TRACING "events/ummunotify/enable", "1");
	do_some_work(AT(0));
	file = fopen(TRACING "trace", "r");
	ASSERT_LT(0, fread(trace, 1, sizeof(trace) - 1, file));
	fclose(file);
	EXPECT_TRUE(has_line(trace, "watch", 2, AT(2), ""));
	EXPECT_TRUE(has_line(trace, "invalidate", 1, AT(1), " cause=cleared"));
	EXPECT_TRUE(has_line(trace, "invalidate", 2, AT(2), " cause=unmapped"));
	EXPECT_TRUE(has_line(trace, "recheck", 1, AT(1), " result=changed"));
	EXPECT_NE(NULL, strstr(trace, " result=kept"));
}

TEST_HARNESS_MAIN
