# SPDX-License-Identifier: GPL-2.0
# What a guest needs. tools/vm/run makes it inside the lab's root.

out := $(CURDIR)/build/$(KERNEL)
tree := /lab/$(KERNEL)/tree
compiler := $(shell sed -n 's/^CONFIG_CC_VERSION_TEXT="\([^ ]*\) .*/\1/p' $(tree)/.config)
toolchain := $(if $(findstring gcc,$(compiler)),CC=$(compiler),LLVM=1)

.PHONY: all module programs
all: module programs $(out)/initramfs

module: | $(out)
	$(MAKE) module KDIR=$(tree) MO=$(out) $(toolchain)

programs:
	$(MAKE) -f tools/programs.mk KSRC=/lab/$(KERNEL)/source $(PROGRAMS)

$(out)/initramfs: tools/vm/make-initramfs tools/vm/guest/init | $(out)
	$< /lab/$(KERNEL) $@

$(out):
	mkdir -p $@
