# SPDX-License-Identifier: GPL-2.0
# Builds other projects' tests in build/peers, from SOURCES, the folder that `fetch` filled.
# Their configure scripts would take longer than the compiler, so the answers are given here.

out := build/peers
mpich := $(SOURCES)/mpich
fabtests := $(SOURCES)/fabtests
recipe := tools/tests/peers/programs.mk
ours := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -Iselftests
.DELETE_ON_ERROR:
.SECONDARY:

.PHONY: drivers
drivers: $(out)/mpich-driver $(out)/yield-when-idle.so

$(out)/mpich-driver: tools/tests/peers/mpich-driver.c selftests/lib/must.h
	mpicc.mpich $(ours) -rdynamic $< -o $@

$(out)/yield-when-idle.so: tools/tests/peers/yield-when-idle.c
	gcc $(ours) -shared -fPIC $< -o $@

mpich_has := STDARG_H STDINT_H STDLIB_H STRING_H UNISTD_H PTHREAD_H SYS_TIME_H SYS_RESOURCE_H \
	GETRUSAGE LONG_DOUBLE LONG_LONG MPI_WIN_CREATE
mpich_cc := mpicc.mpich -w -fPIC -pthread -D_GNU_SOURCE -I$(out)/mpich -I$(mpich)/include
mtest := $(patsubst %,$(out)/mpich/%.o,mtest mtest_common mtest_thread)
# automake TEST, VARIABLE: the test's value of that variable in its folder's Makefile.am.
automake = $(shell sed -n 's/$$(AM_CPPFLAGS)//; s/^$(notdir $1)_$2 *=//p' $(mpich)/$(dir $1)Makefile.am)

$(out)/mpich/mpitestconf.h: $(recipe)
	mkdir -p $(@D)
	printf '#define %s\n' $(mpich_has:%='HAVE_% 1') 'THREAD_PACKAGE_NAME THREAD_PACKAGE_POSIX' \
		'POINTERINT_t long' 'MPICH_CH4_UCX 1' >$@

$(mtest): $(out)/mpich/%.o: $(mpich)/util/%.c $(out)/mpich/mpitestconf.h
	$(mpich_cc) -c $< -o $@

# With -Bsymbolic, a test's own variable named like a function of the C library stays its own.
$(out)/mpich/%.so: $(mtest)
	mkdir -p $(@D)
	$(mpich_cc) -shared $(call automake,$*,CPPFLAGS) $(if $(filter threads/%,$*),-DMTEST_USE_THREAD) \
		$(addprefix $(mpich)/$(dir $*),$(or $(call automake,$*,SOURCES),$(notdir $*).c)) $(mtest) \
		-Wl,-Bsymbolic,--wrap=MPI_Initialized,--wrap=MPI_Init_thread,--wrap=MPI_Finalize -lm -o $@

fabtests_cc := gcc -w -pthread -D_GNU_SOURCE -DHAVE_EPOLL=1 -DHAVE_CLOCK_GETTIME=1 \
	-I$(out)/fabtests -I$(fabtests)/include
fabtests_common := $(patsubst $(fabtests)/%.c,$(out)/fabtests/%.o, \
	$(wildcard $(addprefix $(fabtests)/,common/hmem*.c common/shared.c common/ofi_atomic.c \
	unit/common.c benchmarks/benchmark_shared.c)))

$(out)/fabtests/config.h: $(recipe)
	mkdir -p $(addprefix $(@D)/,common unit functional benchmarks)
	echo '#define PACKAGE_VERSION "fabtests"' >$@

$(fabtests_common): $(out)/fabtests/%.o: $(fabtests)/%.c $(out)/fabtests/config.h
	$(fabtests_cc) -c $< -o $@

$(out)/fabtests/common.a: $(fabtests_common)
	$(AR) rcs $@ $^

$(out)/fabtests/%: $(fabtests)/%.c $(out)/fabtests/common.a
	$(fabtests_cc) $^ -lfabric -o $@
