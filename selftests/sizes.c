// SPDX-License-Identifier: GPL-2.0
/* The structures that carry their own size follow the rules of copy_struct_from_user(). */
#include "lib/fixture.h"

#define PAINT 0x5a

FIXTURE_VARIANT(sized) {
	unsigned long command;
	/* What it was when the call was first released. No structure has grown yet. */
	__u32 size;
	__u32 entry_size;
};

static void open_for(struct client *client, unsigned long command)
{
	if (command == UMMUNOTIFY_SETUP)
		client->fd = open(DEVICE, O_RDWR);
	else
		open_ring(client, 4);
}

CLIENT_FIXTURE(sized, open_for(CLIENT, variant->command))
FIXTURE_VARIANT_ADD(sized, query) { UMMUNOTIFY_QUERY, 56, 0 };
FIXTURE_VARIANT_ADD(sized, counts) { UMMUNOTIFY_COUNTS, 112, 0 };
FIXTURE_VARIANT_ADD(sized, setup) { UMMUNOTIFY_SETUP, 64, 0 };
FIXTURE_VARIANT_ADD(sized, watch) { UMMUNOTIFY_WATCH, 32, sizeof(struct ummunotify_watch) };
FIXTURE_VARIANT_ADD(sized, unwatch) { UMMUNOTIFY_UNWATCH, 32, sizeof(__u64) };

/* Writes the first `size` bytes of a good argument that says that it is so long. */
static char *place(const FIXTURE_VARIANT(sized) * call, char *start, __u32 size)
{
	struct ummunotify_batch head = { .size = size, .entry_size = call->entry_size };

	memset(start, 0, size);
	return memcpy(start, &head, size < sizeof(head) ? size : sizeof(head));
}

#define PLACE(start, size) place(variant, start, size)
#define CALL(argument) error_of(ioctl(FD, variant->command, argument))

TEST_F(sized, may_end_at_an_unmapped_page)
{
	ASSERT_EQ(0, munmap(AT(1), PAGE));
	EXPECT_EQ(0, CALL(PLACE(AT(1) - variant->size, variant->size)));
}

/* EFAULT would show that the module read past the caller's size. */
TEST_F(sized, shorter_than_the_first_release_is_refused_unread)
{
	ASSERT_EQ(0, munmap(AT(1), PAGE));
	for (__u32 size = 0; size < variant->size; size++) {
		/* The size itself is always read. */
		char *argument = AT(1) - (size < sizeof(size) ? sizeof(size) : size);

		memcpy(PLACE(argument, size), &size, sizeof(size));
		ASSERT_EQ(EINVAL, CALL(argument));
	}
}

TEST_F(sized, shorter_is_not_written_to)
{
	memset(AT(0), PAINT, 2 * PAGE);
	PLACE(AT(1), variant->size - 8);
	EXPECT_EQ(EINVAL, CALL(PLACE(AT(0), variant->size - 8)));
	EXPECT_EQ(0, memcmp(AT(0), AT(1), PAGE));
}

/* The excess is zero, so only a page that cannot be written shows that no zero is stored there. */
TEST_F(sized, excess_is_not_written_to)
{
	char *argument = PLACE(AT(1) - variant->size, PAGE);

	ASSERT_EQ(0, mprotect(AT(1), PAGE, PROT_READ));
	EXPECT_EQ(0, CALL(argument));
}

TEST_F(sized, what_follows_the_excess_is_neither_read_nor_written)
{
	const __u32 size = variant->size + 11;

	memset(AT(0), PAINT, 2 * PAGE);
	EXPECT_EQ(0, CALL(PLACE(AT(0), size)));
	EXPECT_EQ(0, memcmp(AT(0) + size, AT(1), PAGE - size));
}

TEST_F(sized, excess_may_end_at_an_unmapped_page)
{
	const __u32 size = variant->size + 11;
	char *cut_short = PLACE(AT(3) - size + 1, size);

	ASSERT_EQ(0, munmap(AT(1), PAGE) || munmap(AT(3), PAGE));
	EXPECT_EQ(EFAULT, CALL(cut_short));
	EXPECT_EQ(0, CALL(PLACE(AT(1) - size, size)));
}

TEST_F(sized, excess_must_be_zero_and_within_a_page)
{
	for (__u32 byte = variant->size; byte < variant->size + 11; byte++) {
		PLACE(AT(0), variant->size + 11)[byte] = 1;
		ASSERT_EQ(E2BIG, CALL(AT(0)));
	}
	EXPECT_EQ(E2BIG, CALL(PLACE(AT(0), PAGE + 1)));
	EXPECT_EQ(EFAULT, CALL(NULL));
	EXPECT_EQ(0, CALL(PLACE(AT(0), PAGE)));
}

TEST_HARNESS_MAIN
