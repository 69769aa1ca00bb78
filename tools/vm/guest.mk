# SPDX-License-Identifier: GPL-2.0
# What a guest needs. tools/vm/run makes it inside the lab's root or, for arm64, the cross root.
#
# KERNEL, STOCK and ROOT name folders in the cache, and OUT one in build/. BACKEND may be empty.

out := $(CURDIR)/build/$(OUT)
export GUEST_ROOT := /lab/$(ROOT)

ifneq ($(MACHINE),x86_64)
export ARCH := arm64
export CROSS_COMPILE := aarch64-linux-gnu-
export CARGO_BUILD_TARGET := aarch64-unknown-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER := $(CROSS_COMPILE)gcc
export PATH := $(CURDIR)/tools/vm/cross:$(PATH)
cross := CC=$(CROSS_COMPILE)gcc install_userspace=tools/vm/cross/install-userspace mpis=openmpi
# The benchmarks' figures would mean nothing here.
override PROGRAMS := $(patsubst all,demo selftests userspace,$(PROGRAMS))
endif

.PHONY: all module programs
all: module programs $(out)/initramfs

module: | $(out)
	$(MAKE) module KDIR=/lab/$(KERNEL)/tree MO=$(out)

programs:
	$(MAKE) -f tools/vm/programs.mk KSRC=/lab/$(STOCK)/source $(cross) $(PROGRAMS)

$(out)/initramfs: tools/vm/make-initramfs tools/vm/guest/init | $(out)
	$< /lab/$(KERNEL) $(GUEST_ROOT) $@

$(out):
	mkdir -p $@
