# Builds the stand-in as $(OUT)/VARIANT/libcuda.so.1. CUDA_INCLUDE names the
# folder of CUDA 12's cuda.h.
#
# The variant plain runs the committed PTX. Each of the others has damage planted
# in one kernel of float.ptx, which the tests must catch.

OUT ?= ../../build/standin
DAMAGED := unfused unsynced unatomic overrun
OBJECTS := $(addprefix $(OUT)/,float.ptx.o double.ptx.o checker.o driver.o graph.o grid.o peer.o)
HEADERS := $(wildcard *.h) Makefile
PTX2CC := $(OUT)/ptx2cc

# Each damage is a kernel and a sed script.
unfused_kernel := gather_staged
unfused_script := s/fma.rn.f32\s+(%f[0-9]+), (\S+), (\S+), (\S+);/{\n.reg .f32 %t;\nmul.rn.f32 %t, \2, \3;\nadd.rn.f32 \1, %t, \4;\n}/
unsynced_kernel := to_tiles
unsynced_script := /bar.sync/d
unatomic_kernel := gather
unatomic_script := s/atom.global.or.b32\s+%r[0-9]+,/st.global.u32/
overrun_kernel := enrol
overrun_script := s/setp.ge.s32/setp.gt.s32/; s/setp.lt.s32/setp.le.s32/

CXXFLAGS := -std=c++17 -fPIC -O1 -Wall -Werror -fno-semantic-interposition -fcf-protection=none -ffp-contract=off
# PTX declares more registers than it uses, and leaves some unset on paths that don't need them.
KERNEL_FLAGS := -march=native -fno-strict-aliasing -fno-math-errno -Wno-unused -Wno-maybe-uninitialized -I.

.PHONY: all plain $(DAMAGED)
.SECONDARY:
.DELETE_ON_ERROR:
all: plain $(DAMAGED)
plain $(DAMAGED): %: $(OUT)/%/libcuda.so.1

LINK = mkdir -p $(@D) && $(CXX) -shared -pthread -Wl,-Bsymbolic -o $@ $^
$(OUT)/plain/libcuda.so.1: $(OBJECTS)
	$(LINK)
$(OUT)/%/libcuda.so.1: $(OBJECTS) $(OUT)/%.ptx.o
	$(LINK)

$(OUT)/%.o: %.cc $(HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -g1 -isystem $(CUDA_INCLUDE) -c $< -o $@

$(OUT)/%.ptx.o: $(OUT)/%.ptx.cc ptx.h grid.h standin.h
	$(CXX) $(CXXFLAGS) $(KERNEL_FLAGS) -c $< -o $@

$(OUT)/%.ptx.cc: ../kernels/%.ptx $(PTX2CC)
	$(PTX2CC) $*_ptx <$< >$@

$(DAMAGED:%=$(OUT)/%.ptx.cc): $(OUT)/%.ptx.cc: ../kernels/float.ptx $(PTX2CC) Makefile
	sed -E '$($*_script)' $< | $(PTX2CC) -kernel $($*_kernel) damaged_ptx >$@

$(PTX2CC): $(filter-out %_test.go,$(wildcard ../internal/ptx2cc/*.go))
	go build -buildvcs=false -o $@ ../internal/ptx2cc
