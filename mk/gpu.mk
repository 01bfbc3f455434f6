# CUDA is built in if CUDA_HOME, or else the nvcc on PATH, leads to headers of
# version 12 or 13. The tests bring their own, and need no GPU.

CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc)))
ifneq ($(CUDA_HOME),)
CUDA_HEADER := $(firstword $(wildcard $(CUDA_HOME)/include/cuda.h $(CUDA_HOME)/targets/*/include/cuda.h))
ifneq ($(and $(CUDA_HEADER),$(shell grep -sE 'define CUDA_VERSION 1[23][0-9]{3}' '$(CUDA_HEADER)')),)
TAGS += cuda
CUDA_INCLUDE := $(abspath $(dir $(CUDA_HEADER)))
# The first folder holds a cuda.h of ours, which adapts the second's.
export CGO_CPPFLAGS := $(strip -I$(CURDIR)/gpu/internal/driver -I$(CUDA_INCLUDE) $(CGO_CPPFLAGS))
else
$(warning Building without CUDA: $(CUDA_HOME) has no cuda.h of version 12 or 13)
endif
endif

STANDIN := $(CURDIR)/build/standin
GPU_TEST = $(GO_TEST) -tags cuda,standin -exec 'env LD_LIBRARY_PATH=$(STANDIN)/plain'

# $(call with_cuda,TARGET,WHAT) makes a target with the pinned toolkit, or says what it skipped.
with_cuda = if command -v $(CXX) >/dev/null && toolkit=$$(scripts/gpu-toolkit); \
	then $(MAKE) --no-print-directory CUDA_HOME="$$toolkit" $(1); \
	else echo "$@: skipped $(2), for want of $(CXX) or the CUDA pieces" >&2; [[ -z $${MILLRACE_TEST_STRICT-} ]]; fi

.PHONY: standin bench-gpu-host cuda-bench-host cuda-test cuda-lint cuda-standin cuda-command cuda-bundle

test-gpu: ## test the CUDA path on the stand-in driver
	@$(call with_cuda,cuda-test,the PTX check and every test of the CUDA path)

lint-gpu: ## go vet and golangci-lint, with the tag cuda
	@$(call with_cuda,cuda-lint,linting with the tag cuda)

standin: ## build the test-only libcuda.so.1 into build/standin
	@$(call with_cuda,cuda-standin,the stand-in)

bench-gpu-host: ## time the host's own cost of a GPU run, on a stand-in that does no work
	@$(call with_cuda,cuda-bench-host,the benchmark)

cuda-bench-host: cuda-standin
	go test -tags cuda,standin -exec 'env LD_LIBRARY_PATH=$(STANDIN)/plain' -run '^$$' -bench HostCost ./gpu

# The command is built against CUDA 13 and the tests against 12, to cover both.
cuda-test: cuda-standin $(GOTESTSUM)
	scripts/gpu-ptx --check
	toolkit=$$(scripts/gpu-toolkit 13); $(MAKE) --no-print-directory CUDA_HOME="$$toolkit" OUT=$(STANDIN) cuda-command
	$(GPU_TEST) ./gpu/...
	$(GPU_TEST) -race -run 'TestLayersStream|TestFullSized|TestRanksSplit|TestLinks$$/pieces/Parts' ./gpu

cuda-lint: $(GOLANGCI_LINT)
	go vet -tags cuda,standin ./gpu/...
	$(GOLANGCI_LINT) run --build-tags cuda,standin ./gpu/...

cuda-standin:
	$(MAKE) --silent --jobs 2 -C gpu/standin OUT=$(STANDIN) CUDA_INCLUDE=$(CUDA_INCLUDE)

cuda-command:
	$(GO_BUILD) -o $(OUT)/millrace ./cmd/millrace

# For scripts/gpu-bundle. The tests that need the stand-in are left out, and the rest
# are built as mk/stress.mk builds them.
cuda-bundle: cuda-command
	$(MAKE) --no-print-directory $(STALE_MALLOC)
	GOEXPERIMENT=cgocheck2 go test -c -gcflags=all=-d=checkptr -tags cuda -o $(OUT)/gpu.test ./gpu
