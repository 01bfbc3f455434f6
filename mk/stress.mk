# Runs the tests that lean on cgo where a mistake in sharing memory with C is all
# but sure to crash. internal/testing/stress explains the conditions, and proves that they
# hold. They are in the environment, so MPI ranks inherit them.

STRESS_ROUNDS ?= 1
# Under stress, a test that makes much garbage takes minutes, so make test-long has those.
STRESS_TESTS ?= ^Test(PointToPoint|Communicators|CancelAndAbort)$$|^Test(Collectives|Features)$$/2ranks
STALE_MALLOC := $(CURDIR)/build/stress/malloc.so

# $(call stress,TAGS,ENVIRONMENT) is a go test command. cgocheck2 compiles every
# import afresh, so the targets share one build and name few packages.
stress = GOEXPERIMENT=cgocheck2 $(GO_TEST) -count=$(STRESS_ROUNDS) -timeout 20m -vet=off -gcflags=all=-d=checkptr \
	-tags '$(1)' -exec 'env GOGC=5 LD_PRELOAD=$(STALE_MALLOC) $(2)'

.PHONY: test-stress stress-mpi stress-gpu cuda-stress long-stress

test: test-stress
test-long: long-stress

test-stress: stress-mpi stress-gpu ## run the cgo-heavy tests under stress, STRESS_ROUNDS times

stress-mpi: $(STALE_MALLOC) $(GOTESTSUM)
	$(call stress,stress) -run '^TestStressReachesEveryRank$$|$(STRESS_TESTS)' ./internal/testing/stress ./mpi ./collectives

stress-gpu:
	@$(call with_cuda,cuda-stress,the stress run of the CUDA path)

long-stress:
	@$(MAKE) --no-print-directory stress-mpi STRESS_TESTS='TestCollectives|TestOperations|TestKeys'
	@$(MAKE) --no-print-directory stress-gpu STRESS_ROUNDS=200

cuda-stress: $(STALE_MALLOC) $(GOTESTSUM)
	$(MAKE) --silent --jobs 2 -C gpu/standin OUT=$(STANDIN) CUDA_INCLUDE=$(CUDA_INCLUDE) plain
	$(call stress,cuda,LD_LIBRARY_PATH=$(STANDIN)/plain) -run '^Test(ManyLaunches|ManyHandovers|PinnedInputs)$$' ./gpu

$(STALE_MALLOC): internal/testing/stress/malloc/malloc.c
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Werror -shared -fPIC -o $@ $<
