# SPDX-License-Identifier: GPL-2.0
# The programs on the guest's PATH. Made inside the lab's root.

.PHONY: all selftests
all: selftests

selftests:
	mkdir -p build/selftests build/bin
	$(MAKE) -C selftests OUTPUT=$(CURDIR)/build/selftests
	ln -sf ../../selftests/run build/bin/ummunotify-selftests
