# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: module
module:
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" modules
