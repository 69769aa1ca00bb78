// SPDX-License-Identifier: GPL-2.0
/* Inline functions of the kernel for which its own rust/helpers has no wrapper. */
#include <linux/mm.h>

void umn_put_page(struct page *page);

void umn_put_page(struct page *page)
{
	put_page(page);
}
