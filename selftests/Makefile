# SPDX-License-Identifier: GPL-2.0
# make KSRC=<kernel source> OUTPUT=<folder>. The harness and lib.mk are the kernel's own.

ifeq ($(KSRC),)
$(error Set KSRC to a kernel source tree, for its kselftest harness)
endif

TEST_GEN_PROGS := abi classic ring mapping watches batches invalidations field_cases processes \
	races limits scale random_calls stress faults
TEST_GEN_PROGS += abi_32 classic_32 ring_32 watches_32 batches_32

top_srcdir := $(KSRC)
CFLAGS += -O2 -g -pthread -Wall -Wextra -Werror -D_FILE_OFFSET_BITS=64 -I../include/uapi \
	-isystem $(KSRC)/tools/testing/selftests
headers := $(wildcard lib/*.h) ../include/uapi/linux/ummunotify.h
OVERRIDE_TARGETS := 1
include $(KSRC)/tools/testing/selftests/lib.mk

.SECONDARY:
$(OUTPUT)/%.o: lib/%.c $(headers)
	$(COMPILE.c) $< -o $@

$(OUTPUT)/%_32.o: lib/%.c $(headers)
	$(COMPILE.c) -m32 $< -o $@

$(OUTPUT)/%: %.c $(addprefix $(OUTPUT)/,util.o device.o memory.o pin.o) $(headers)
	$(LINK.c) $(filter-out %.h,$^) -o $@

$(OUTPUT)/%_32: %.c $(addprefix $(OUTPUT)/,util_32.o device_32.o pin_32.o) $(headers)
	$(LINK.c) -m32 $(filter-out %.h,$^) -o $@

$(OUTPUT)/field_cases: LDFLAGS += -static
