# Builds the stand-in as $(OUT)/VARIANT/libcuda.so.1. CUDA_INCLUDE names the
# folder of CUDA 12's cuda.h.
#
#   plain    optimized, for whole runs
#   checked  under AddressSanitizer, and with a GPU's rules of alignment
#   overrun, unsynced
#            checked, with a fault planted in the float kernels

OUT ?= ../../build/standin
VARIANTS := plain checked overrun unsynced
DRIVER := $(addprefix $(OUT)/,driver.o graph.o grid.o peer.o)
KERNELS := $(wildcard ../kernels/*.cu ../kernels/*.cuh)
HEADERS := context.h standin.h stream.h Makefile

CXXFLAGS := -std=c++17 -fPIC -g1 -Wall -Werror -Wno-unknown-pragmas -fno-semantic-interposition -fcf-protection=none -ffp-contract=off
KERNEL_FLAGS := -O2 -march=native -fno-strict-aliasing
# AddressSanitizer can't follow the fibers' stacks, so it watches all but those.
SANITIZE := -fsanitize=address,alignment -fno-sanitize-recover=all --param asan-stack=0

# Each fault is a sed script.
overrun := s/row < rows; row += gridDim.x \* kRowThreads/row <= rows; row += gridDim.x * kRowThreads/
unsynced := /the tile is whole/d

.PHONY: all $(VARIANTS)
.SECONDARY:
.DELETE_ON_ERROR:
all: $(VARIANTS)
$(VARIANTS): %: $(OUT)/%/libcuda.so.1

LINK = $(CXX) -shared -pthread -Wl,-Bsymbolic -o $@ $^
$(OUT)/plain/libcuda.so.1: $(DRIVER) $(OUT)/plain/float.o $(OUT)/plain/double.o
	$(LINK)
$(OUT)/%/libcuda.so.1: $(DRIVER) $(OUT)/%/float.o $(OUT)/checked/double.o
	$(LINK) $(SANITIZE)

$(OUT)/%.o: %.cc $(HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -O1 -isystem $(CUDA_INCLUDE) -c $< -o $@

$(OUT)/plain/%.o: kernels.cc $(KERNELS) $(HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(KERNEL_FLAGS) -I../kernels -DREAL=$* -c $< -o $@

$(OUT)/checked/%.o: kernels.cc $(KERNELS) $(HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(KERNEL_FLAGS) $(SANITIZE) -I../kernels -DREAL=$* -c $< -o $@

$(OUT)/overrun/float.o $(OUT)/unsynced/float.o: $(OUT)/%/float.o: kernels.cc $(KERNELS) $(HEADERS)
	@mkdir -p $(@D)
	cp $(KERNELS) $(@D) && sed -i '$($*)' $(@D)/*.cuh
	$(CXX) $(CXXFLAGS) -fno-strict-aliasing $(SANITIZE) -I$(@D) -DREAL=float -c $< -o $@
