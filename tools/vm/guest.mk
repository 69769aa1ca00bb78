# SPDX-License-Identifier: GPL-2.0
# What a guest needs. tools/vm/run makes it inside the lab's root.

out := $(CURDIR)/build/$(KERNEL)
tree := /lab/$(KERNEL)/tree

.PHONY: all module programs
all: module programs $(out)/initramfs

module: | $(out)
	$(MAKE) module KDIR=$(tree) MO=$(out)

programs:
	$(MAKE) -f tools/vm/programs.mk KSRC=/lab/$(KERNEL)/source $(PROGRAMS)

$(out)/initramfs: tools/vm/make-initramfs tools/vm/guest/init | $(out)
	$< /lab/$(KERNEL) $@

$(out):
	mkdir -p $@
