# docs/performance.md: Millrace beside its peers. The page lists the variables.

BENCH_PACKAGES += libopenblas-dev zlib1g-dev iproute2

# MKL, ONNX Runtime and PyTorch come from conda-forge, unless these name other folders, or are set to nothing.
from_conda = $(if $(shell type -P micromamba mamba conda),$(shell scripts/conda-env $(1)))
MKLROOT ?= $(if $(filter x86_64,$(shell uname -m)),$(call from_conda,mkl mkl-devel))
ONNXRUNTIME ?= $(call from_conda,onnxruntime 'onnxruntime-cpp=*=*cpu*')
# The environment of cmd/millrace/python_long_test.go, which has SciPy and safetensors too.
PYTORCH ?= $(call from_conda,pytorch pytorch-cpu onnx onnxscript onnxruntime skl2onnx scikit-learn safetensors pandas 'libblas=*=*openblas')

# Only the peers that can be built. The page says that the others were not measured.
has_header = $(shell $(CC) -E -include $(1) -x c /dev/null >/dev/null 2>&1 && echo yes)
PEERS = peak $(if $(call has_header,GraphBLAS.h),graphblas) $(if $(call has_header,openblas_config.h),openblas) \
	$(if $(MKLROOT),mkl mkl-pruned) $(if $(ONNXRUNTIME),onnxruntime) $(if $(PYTORCH),models) \
	$(foreach mpi,openmpi mpich,$(if $(shell command -v mpicc.$(mpi)),mpi-$(mpi) floor-$(mpi)))

.PHONY: bench bench-against check-figures lint-figures test-figures figures-arm64

# bench/figures is a module of its own, which ./... leaves out.
check: check-figures
lint: lint-figures
test-go test-race: test-figures
check-arm64: figures-arm64

check-figures:
	cd bench/figures && go vet ./... && go test ./...

lint-figures: $(GOLANGCI_LINT)
	cd bench/figures && go vet ./... && $(GOLANGCI_LINT) run ./...
	@$(call with,mpicc.mpich,CC=mpicc.mpich go vet -tags floor ./bench/peers/floor)

test-figures: $(GOTESTSUM)
	cd bench/figures && $(GO_TEST) -race ./...

figures-arm64:
	@$(call with,aarch64-linux-gnu-gcc,$(ARM64) go -C bench/figures build -gcflags='all=-N -l' -o /dev/null .)

bench: setup-bench build ## measure Millrace beside its peers, and write docs/performance.md
	@$(MAKE) --silent $(addprefix build/bench/,$(PEERS))
	go build -o build/bench/ ./bench/peers/millrace ./bench/peers/messages
	go -C bench/figures build -o ../../build/bench/ .
	build/bench/figures -only '$(ONLY)' -rounds '$(or $(ROUNDS),0)' $(if $(QUICK),-quick)

bench-against: build ## time RUN='millrace ... --json' with this tree and with the commit BASE
	$(if $(and $(BASE),$(RUN)),,$(error set BASE to a commit, and RUN to a command line))
	rm -rf build/bench/base && mkdir -p build/bench/base
	git archive '$(BASE)' | tar -x -C build/bench/base
	cd build/bench/base && $(GO_BUILD) -buildvcs=false -o ../millrace-base ./cmd/millrace
	rm -rf build/bench/base
	go -C bench/figures build -o ../../build/bench/ .
	build/bench/figures -against build/bench/millrace-base -rounds '$(or $(ROUNDS),0)' -- $(RUN)

build/bench/graphblas: PEER_FLAGS = -lgraphblas -lz
build/bench/openblas: PEER_FLAGS = -lopenblas
build/bench/mkl build/bench/mkl-pruned: PEER_FLAGS = -ffinite-math-only -fno-signed-zeros -I'$(MKLROOT)/include' \
	-L'$(MKLROOT)/lib' -Wl,-rpath,'$(MKLROOT)/lib' -Wl,--no-as-needed -lmkl_intel_lp64 -lmkl_sequential -lmkl_core -lz -lm
build/bench/onnxruntime: PEER_FLAGS = -I'$(ONNXRUNTIME)/include' -I'$(ONNXRUNTIME)/include/onnxruntime/core/session' \
	-L'$(ONNXRUNTIME)/lib' -Wl,-rpath,'$(ONNXRUNTIME)/lib' -lonnxruntime

$(addprefix build/bench/,peak graphblas openblas mkl mkl-pruned onnxruntime): build/bench/%: bench/peers/%.c $(wildcard bench/peers/*.h)
	@mkdir -p $(@D)
	$(CC) -O3 -march=native -ffp-contract=fast -fopenmp -Wall -Wextra -o $@ $< $(PEER_FLAGS)

build/bench/mpi-%: bench/peers/mpi.c
	@mkdir -p $(@D)
	mpicc.$* -O2 -Wall -Wextra -o $@ $<

build/bench/floor-%: $(wildcard bench/peers/floor/*)
	CC=mpicc.$* go build -tags floor -o $@ ./bench/peers/floor

# It is written each time, since PYTORCH may have changed.
.PHONY: build/bench/models
build/bench/models:
	@mkdir -p $(@D)
	printf '#!/bin/sh\nexec "%s" "%s" "$$@"\n' '$(PYTORCH)/bin/python' '$(CURDIR)/bench/peers/models.py' >$@
	chmod +x $@
