# docs/performance.md: Millrace beside its peers. The page lists the variables.

BENCH_PACKAGES += libopenblas-dev zlib1g-dev iproute2

# Only the peers that can be built. The page says that the others were not measured.
has_header = $(shell $(CC) -E -include $(1) -x c /dev/null >/dev/null 2>&1 && echo yes)
PEERS = peak $(if $(call has_header,GraphBLAS.h),graphblas) $(if $(call has_header,openblas_config.h),openblas) \
	$(if $(MKLROOT),mkl) $(foreach mpi,openmpi mpich,$(if $(shell command -v mpicc.$(mpi)),mpi-$(mpi)))

.PHONY: bench

bench: setup-bench build ## measure Millrace beside its peers, and write docs/performance.md
	@$(MAKE) --silent $(addprefix build/bench/,$(PEERS))
	go build -o build/bench/ ./bench/figures/...
	build/bench/figures -only '$(ONLY)' -rounds '$(or $(ROUNDS),0)' $(if $(QUICK),-quick)

build/bench/graphblas: PEER_FLAGS = -lgraphblas -lz
build/bench/openblas: PEER_FLAGS = -lopenblas
build/bench/mkl: PEER_FLAGS = -ffinite-math-only -fno-signed-zeros -I'$(MKLROOT)/include' -L'$(MKLROOT)/lib' -Wl,-rpath,'$(MKLROOT)/lib' \
	-Wl,--no-as-needed -lmkl_intel_lp64 -lmkl_sequential -lmkl_core -lz -lm

$(addprefix build/bench/,peak graphblas openblas mkl): build/bench/%: bench/peers/%.c bench/peers/peer.h bench/peers/triplets.h
	@mkdir -p $(@D)
	$(CC) -O3 -march=native -ffp-contract=fast -fopenmp -Wall -Wextra -o $@ $< $(PEER_FLAGS)

build/bench/mpi-%: bench/peers/mpi.c
	@mkdir -p $(@D)
	mpicc.$* -O2 -Wall -Wextra -pthread -o $@ $<
