# linux/arm64, cross-compiled and run under QEMU's user-mode emulator.

TEST_PACKAGES += gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
ARM64 := CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc GOARCH=arm64

# With no PATH, a test finds no launcher to hand its arm64 binary to, and skips.
QEMU = env -u MILLRACE_TEST_STRICT -u MILLRACE_DATA PATH= $(shell command -v qemu-aarch64) -L /usr/aarch64-linux-gnu
# These packages' tests start new arm64 processes, which the emulator doesn't follow.
ARM64_PACKAGES = $(filter-out %/cmd/millrace %/systemtest %/mpi/examples,$(shell go list ./...))
# Unlike Linux, QEMU 7.2 ignores MADV_REMOVE, and leaves the address of a SIGBUS
# out of the signal's context, which is where Go reads it on arm64.
# Under it, shared pages are not mapped a second time either, which windows treat as a device's memory.
QEMU_SKIP := TestArenaReusesAndZeroes|TestFaultGivesItsAddress|TestOnlySharedMemoryIsMappedAgain

.PHONY: check-arm64 test-arm64 qemu-test

# Nothing is run, so nothing need be optimised.
check-arm64: ## check that everything builds for linux/arm64
	@$(call with,aarch64-linux-gnu-gcc,set -x; $(ARM64) go build -gcflags='all=-N -l' ./...)

test-arm64: ## run the tests that need no MPI as linux/arm64, under qemu-user
	@$(call with,aarch64-linux-gnu-gcc,$(call with,qemu-aarch64,$(MAKE) --no-print-directory qemu-test))

qemu-test: $(GOTESTSUM)
	$(ARM64) $(GO_TEST) -exec '$(QEMU)' -skip '^($(QEMU_SKIP))$$' -timeout 30m $(ARM64_PACKAGES)
