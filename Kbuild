# SPDX-License-Identifier: GPL-2.0

linux-before = $(shell test $$(($(VERSION) * 100 + $(PATCHLEVEL))) -lt $$(($1 * 100 + $2)) && echo y)

# These faults would otherwise surface as a page of errors about missing crates.
ifeq ($(filter clean,$(MAKECMDGOALS))$(filter %.clean,$(MAKEFILE_LIST)),)
ifeq ($(call linux-before,7,2),y)
$(error This is Linux $(VERSION).$(PATCHLEVEL), and ummunotify needs 7.2 or later)
endif
ifneq ($(CONFIG_RUST),y)
$(error This kernel was built without CONFIG_RUST, so it cannot load a module written in Rust)
endif
ifneq ($(CONFIG_MMU_NOTIFIER),y)
$(error This kernel was built without CONFIG_MMU_NOTIFIER, which ummunotify listens to)
endif
ifeq ($(wildcard $(objtree)/rust/libkernel.rmeta),)
$(error This kernel tree has no Rust metadata; build with tools/packaging/module/build-module, which makes it)
endif
ummunotify-rustc := $(or $(shell $(RUSTC) --version 2>/dev/null),missing)
ifneq ($(ummunotify-rustc),$(CONFIG_RUSTC_VERSION_TEXT))
$(error This kernel needs "$(CONFIG_RUSTC_VERSION_TEXT)" but $(RUSTC) is "$(ummunotify-rustc)", so set RUSTC to the former)
endif
endif

obj-m := ummunotify.o

# For src/os/compat.rs.
ifeq ($(call linux-before,7,3),y)
rustflags-y += --cfg before_linux_7_3
endif
