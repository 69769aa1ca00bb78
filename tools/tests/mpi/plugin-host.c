// SPDX-License-Identifier: BSD-2-Clause
/*
 * plugin-host SCENARIO PLUGIN...: loads and uses stacks as a language runtime would. Run this under
 * `ummunotify run`. It fails if a cache goes stale, and except for "uncached" if one does not hit.
 */
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../lib/replace.h"
#include "pins.h"
#include "plugin.h"

#define SIZE (1 << 20)
#define MOST_PLUGINS 2

struct user {
	const struct plugin *plugin;
	void *domain;
	char *buffer;
};

static const char *scenario;

static bool is(const char *name)
{
	return !strcmp(scenario, name);
}

static struct user begin(const struct plugin *plugin)
{
	char *buffer = memset(make_buffer(PRIVATE, SIZE).start, 1, SIZE);

	return (struct user){ plugin, plugin->begin(), buffer };
}

static bool misses(const struct user *user)
{
	pins.covering = user->buffer;
	pins.count = 0;
	use_once(user->plugin, user->domain, user->buffer, SIZE);
	return pins.count;
}

/* No stack's own hooks see the raw system call. */
static void *caches_rightly(void *argument)
{
	const struct user *user = argument;

	for (int round = 0; round < 3; round++) {
		must(!syscall(SYS_madvise, user->buffer, SIZE, MADV_DONTNEED));
		memset(user->buffer, 1, SIZE);
		must(misses(user));
		must(misses(user) == is("uncached"));
	}
	return NULL;
}

void while_loading(const struct plugin *plugin)
{
	struct user user;
	pthread_t thread;

	if (!is("constructor"))
		return;
	user = begin(plugin);
	own_dontfork_range();
	must(!pthread_create(&thread, NULL, caches_rightly, &user) && !pthread_join(thread, NULL));
	plugin->end(user.domain);
}

static void child_has_its_own_cache(const struct user *parent)
{
	int status;

	if (!fork()) {
		struct user child = begin(parent->plugin);

		caches_rightly(&child);
		_exit(0);
	}
	must(wait(&status) > 0 && !status);
	must(!misses(parent));
}

/* Threads are given the addresses of each other's domains, as soon as those are free. */
static void *open_and_close(void *argument)
{
	struct user user = *(struct user *)argument;

	for (int round = 0; round < 100; round++) {
		user.domain = user.plugin->begin();
		use_once(user.plugin, user.domain, user.buffer, 1);
		user.plugin->end(user.domain);
	}
	return NULL;
}

static void domains_come_and_go(struct user *user)
{
	pthread_t threads[4];

	pins.covering = NULL;
	for (int n = 0; n < 4; n++)
		must(!pthread_create(&threads[n], NULL, open_and_close, user));
	for (int n = 0; n < 4; n++)
		must(!pthread_join(threads[n], NULL));
}

/* One cache is left with a dead entry, while another goes on, at the same address. */
static void another_cache_idles(const struct user *user)
{
	struct user idle = *user;

	idle.domain = idle.plugin->begin();
	must(misses(&idle));
	caches_rightly((void *)user);
	must(misses(&idle) && !misses(&idle));
	idle.plugin->end(idle.domain);
}

int main(int argc, char **argv)
{
	struct user users[MOST_PLUGINS];
	void *libraries[MOST_PLUGINS];
	int count = argc - 2, flags = RTLD_NOW;

	must(count >= 0 && count <= MOST_PLUGINS);
	scenario = argv[1];
	if (is("global"))
		flags = RTLD_LAZY | RTLD_GLOBAL;
	if (is("deep"))
		flags |= RTLD_DEEPBIND;
	alarm(240);
	for (int round = 0; round < (is("reload") ? 2 : 1); round++) {
		for (int n = 0; n < count; n++) {
			libraries[n] = dlopen(argv[n + 2], flags);
			must(libraries[n] || !puts(dlerror()));
			users[n] = begin(dlsym(libraries[n], "plugin"));
		}
		/* What is bound deeply passes the counter by too. It stays loaded, as in Python. */
		if (is("deep")) {
			misses(&users[0]);
			break;
		}
		for (int n = 0; n < count; n++)
			caches_rightly(&users[n]);
		for (int n = 0; n < count; n++) {
			if (is("fork"))
				child_has_its_own_cache(&users[n]);
			if (is("idle"))
				another_cache_idles(&users[n]);
			if (is("threads"))
				domains_come_and_go(&users[n]);
			caches_rightly(&users[n]);
			users[n].plugin->end(users[n].domain);
			must(!dlclose(libraries[n]));
		}
	}
	return 0;
}
