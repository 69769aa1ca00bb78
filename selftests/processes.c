// SPDX-License-Identifier: GPL-2.0
/* A file belongs to its opener's address space: fork, exec, exit, kills and passed descriptors. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "lib/fixture.h"

#define CGROUP "/sys/fs/cgroup/ummunotify-oom"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

/* Sends `fd`, or with -1 receives one. */
static int pass_descriptor(int socket, int fd)
{
	union control control = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr message = {
		.msg_iov = &byte,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	must((fd < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) == 1);
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

/* Whether the caller can do nothing with the file but read a LAST. */
static bool is_foreign(int fd)
{
	struct ummunotify_event events[2];
	char argument[64] = {};

	for (int number = 4; number <= 7; number++)
		must(error_of(ioctl(fd, _IO(UMMUNOTIFY_MAGIC, number), argument)) == EPERM);
	must(error_of(ioctl(fd, UMMUNOTIFY_EXCHANGE_FEATURES, argument)) == EPERM);
	must(error_of(ioctl(fd, UMMUNOTIFY_REGISTER_REGION, argument)) == EPERM);
	must(error_of(ioctl(fd, UMMUNOTIFY_UNREGISTER_REGION, argument)) == EPERM);
	must(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED && errno == EPERM);
	return read(fd, events, sizeof(events)) == 32 &&
	       events[0].type == UMMUNOTIFY_EVENT_TYPE_LAST;
}

CLIENT_FIXTURE(parent, open_extended(CLIENT, 4, 0))

TEST_F(parent, is_untouched_by_its_fork_child)
{
	struct ummunotify_watch *watches;
	int watching[2];
	pid_t child;

	/* The fork comes first, because on old kernels it is an invalidation itself. */
	ASSERT_EQ(0, pipe(watching));
	child = fork();
	if (!child) {
		must(!close(watching[1]) && !read(watching[0], &child, 1));
		discard(AT(1), PAGE);
		_exit(!is_foreign(FD));
	}
	watches = watch_pages(CLIENT, AT(0), 2);
	discard(AT(0), PAGE);
	close(watching[1]);
	EXPECT_EQ(0, wait_for(child));
	EXPECT_TRUE(is_valid(CLIENT, &watches[1]));
	EXPECT_TRUE(only_event_is(CLIENT, 0, HINT | CLEARED, AT(0), PAGE));
}

enum ending { EXITS, EXECS, IS_KILLED, RUNS_OUT_OF_MEMORY };

FIXTURE(owner) {
	struct client passed;
	int socket, status_pipe;
	pid_t child;
};

FIXTURE_VARIANT(owner) { enum ending ending; int status; };
FIXTURE_VARIANT_ADD(owner, exits) { EXITS, 0 };
FIXTURE_VARIANT_ADD(owner, execs) { EXECS, 0 };
FIXTURE_VARIANT_ADD(owner, is_killed) { IS_KILLED, 128 + SIGKILL };
FIXTURE_VARIANT_ADD(owner, runs_out_of_memory) { RUNS_OUT_OF_MEMORY, 128 + SIGKILL };

static void end(enum ending ending, int fd)
{
	char number[16];

	switch (ending) {
	case EXITS:
		_exit(0);
	case EXECS:
		snprintf(number, sizeof(number), "%d", fd);
		execl("/proc/self/exe", "processes", "--after-exec", number, NULL);
		break;
	case IS_KILLED:
		raise(SIGKILL);
		break;
	case RUNS_OUT_OF_MEMORY:
		must(!mkdir(CGROUP, 0755));
		write_file(CGROUP "/memory.max", "8M");
		write_file(CGROUP "/memory.swap.max", "0");
		write_file(CGROUP "/cgroup.procs", "0");
		map_pages(16384);
	}
	_exit(1);
}

/* Has one event pending and one watch valid. Ends when told to. */
static void own_a_file(int socket, int status_pipe, enum ending ending)
{
	char *pages = map_pages(2), byte;
	struct ummunotify_watch *watches;
	struct client client;
	struct iovec word;

	open_extended(&client, 4, 0);
	watches = watch_pages(&client, pages, 2);
	discard(pages, PAGE);
	/* The pipe keeps the page itself, so the other end sees the word's latest value. */
	word = (struct iovec){ &client.status[watches[1].status_index], sizeof(__u64) };
	must(vmsplice(status_pipe, &word, 1, 0) > 0 && vmsplice(status_pipe, &word, 1, 0) > 0);
	pass_descriptor(socket, client.fd);
	must(read(socket, &byte, 1) == 1);
	must(fdinfo(&client, "pending") == 1);
	end(ending, client.fd);
}

FIXTURE_SETUP(owner)
{
	int sockets[2], status_pipe[2];

	must(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) && !pipe(status_pipe));
	self->child = fork();
	if (!self->child)
		own_a_file(sockets[1], status_pipe[1], variant->ending);
	self->socket = sockets[0];
	self->status_pipe = status_pipe[0];
	self->passed.fd = pass_descriptor(self->socket, -1);
}

FIXTURE_TEARDOWN(owner)
{
	rmdir(CGROUP);
}

TEST_F_TIMEOUT(owner, and_the_passed_file_dies, 120)
{
	struct pollfd hangup = { .fd = self->passed.fd };
	__u64 token, word;

	EXPECT_TRUE(is_foreign(self->passed.fd));
	EXPECT_EQ(POLLIN, poll_now(&self->passed));
	ASSERT_EQ(8, read(self->status_pipe, &token, 8));

	ASSERT_EQ(1, write(self->socket, "", 1));
	ASSERT_EQ(1, poll(&hangup, 1, -1));
	EXPECT_EQ(POLLHUP, hangup.revents);
	EXPECT_EQ(variant->status, wait_for(self->child));

	ASSERT_EQ(8, read(self->status_pipe, &word, 8));
	EXPECT_NE(token, word);
	EXPECT_LT(1, fdinfo(&self->passed, "counter"));
	EXPECT_EQ(1, fdinfo(&self->passed, "dead"));
	EXPECT_LE(1, fdinfo(&self->passed, "hits-gone"));
	EXPECT_TRUE(is_foreign(self->passed.fd));
	EXPECT_EQ(0, close(self->passed.fd));
}

static void ignore(__attribute__((unused)) int number)
{
}

/* The kernel's own registration gives up when any signal is pending. */
TEST_F_TIMEOUT(parent, opens_the_device_under_a_profiling_timer, 300)
{
	struct itimerval timer = { { 0, 20000 }, { 0, 20000 } };
	struct sigaction action = { .sa_handler = ignore };

	ASSERT_EQ(0, sigaction(SIGALRM, &action, NULL));
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &timer, NULL));
	for (int round = 0; round < (int)many(300); round++)
		ASSERT_EQ(0, error_of(open(DEVICE, O_RDONLY)));
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "--after-exec"))
		return !is_foreign(atoi(argv[2]));
	return test_harness_run(argc, argv);
}
