# The guard of what is released. internal/testing/release says how it works.

APIDIFF_VERSION := 0.0.0-20261211212107-2c960c75c82f
APIDIFF := $(TOOLS)/apidiff-$(APIDIFF_VERSION)/apidiff
RELEASE_SOURCE := $(CURDIR)/build/release
RELEASE_RECORD = internal/testing/release/testdata/$(RELEASE)

.PHONY: check-release cuda-check-release record-release
test: check-release

check-release: $(APIDIFF) $(GOTESTSUM) ## check that no released name, flag, status or stored file is broken
	$(GO_TEST) -tags release ./internal/testing/release -apidiff $(APIDIFF) $(RELEASE_FLAGS)
	@$(call with_cuda,cuda-check-release,checking the releases with the tag cuda)

cuda-check-release: cuda-standin $(APIDIFF) $(GOTESTSUM)
	$(GO_TEST) -tags release,cuda -exec 'env LD_LIBRARY_PATH=$(STANDIN)/plain' -run '^TestCUDA' \
		./internal/testing/release -apidiff $(APIDIFF) $(RELEASE_FLAGS)

record-release: ## guard the tag or commit RELEASE from now on
	@[[ '$(RELEASE)' && ! -e '$(RELEASE_RECORD)' ]] || { echo '$@: set RELEASE to a tag or commit that has no record yet' >&2; exit 2; }
	rm -rf $(RELEASE_SOURCE) && mkdir -p $(RELEASE_SOURCE)
	git archive '$(RELEASE)' | tar -x -C $(RELEASE_SOURCE)
	MILLRACE_TEST_STRICT=1 $(MAKE) --no-print-directory check-release \
		RELEASE_FLAGS='-source $(RELEASE_SOURCE) -record $(RELEASE)' || { rm -rf '$(RELEASE_RECORD)'; exit 1; }

$(TOOLS)/apidiff-%/apidiff:
	@echo "Building apidiff $* into $(@D)."
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@v$*
