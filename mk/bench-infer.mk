# Inference, beside GraphBLAS, MKL, dense products and the processor's peak.
# CHALLENGE holds flags for bench/challenge, such as "-only wide -rounds 1".
# MKL is measured if MKLROOT names a folder with its include/ and lib/.

BENCH_PACKAGES += libopenblas-dev zlib1g-dev
INFER_PEERS = $(addprefix build/bench/,peak graphblas openblas $(if $(MKLROOT),mkl))

bench-infer: build $(INFER_PEERS) ## compare inference with its peers; needs MILLRACE_DATA
	go run ./bench/challenge $(CHALLENGE)

build/bench/graphblas: PEER_FLAGS = -lgraphblas -lz
build/bench/openblas: PEER_FLAGS = -lopenblas
build/bench/mkl: PEER_FLAGS = -ffinite-math-only -fno-signed-zeros -I'$(MKLROOT)/include' -L'$(MKLROOT)/lib' -Wl,-rpath,'$(MKLROOT)/lib' \
	-Wl,--no-as-needed -lmkl_intel_lp64 -lmkl_sequential -lmkl_core -lz -lm

$(addprefix build/bench/,peak graphblas openblas mkl): build/bench/%: bench/peers/%.c bench/peers/peer.h bench/peers/triplets.h
	@mkdir -p $(@D)
	$(CC) -O3 -march=native -ffp-contract=fast -fopenmp -Wall -Wextra -o $@ $< $(PEER_FLAGS)
