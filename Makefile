# `make help` lists the targets. Each file in mk/ adds those of one topic, and
# may add to TAGS, TEST_PACKAGES and BENCH_PACKAGES.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
# Go already uses every core, and benchmarks need the machine to themselves.
.NOTPARALLEL:

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
TAGS :=
GO_BUILD = go build -tags '$(strip $(TAGS))' -ldflags '-X main.version=$(VERSION)'

# Debian's names.
MPI_PACKAGES := openmpi-bin libopenmpi-dev mpich libmpich-dev
TEST_PACKAGES := $(MPI_PACKAGES) g++ \
	slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge iproute2 \
	libucx-dev python3-numpy python3-scipy shellcheck
BENCH_PACKAGES := $(MPI_PACKAGES) libgraphblas-dev

# A tool's version is in its path, so that a new pin builds it again.
LINT_VERSION := 2.12.2
GOTESTSUM_VERSION := 1.13.0
TOOLS := $(CURDIR)/build/tools
GOTESTSUM := $(TOOLS)/gotestsum-$(GOTESTSUM_VERSION)/gotestsum
ifeq ($(shell golangci-lint version --short 2>/dev/null),$(LINT_VERSION))
GOLANGCI_LINT := $(shell command -v golangci-lint)
else ifneq ($(shell type -P micromamba mamba conda),)
GOLANGCI_LINT := $(TOOLS)/conda-golangci-lint-$(LINT_VERSION)
else
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint
endif

# Unlike plain go test, this ends with each skipped test and its reason.
GO_TEST = $(GOTESTSUM) --format pkgname-and-test-fails --format-hide-empty-pkg -- -count=1

# $(call with,PROGRAM,COMMAND) runs a check that needs a program, or says that it didn't.
with = if command -v $(1) >/dev/null; then $(2); \
	else echo "$@: skipped for want of $(1)" >&2; [[ -z $${MILLRACE_TEST_STRICT-} ]]; fi

# Prerequisites run in the order that make reads them, and mk/ adds its own.
test: setup

include $(wildcard mk/*.mk)

.PHONY: help build demo test test-go test-race test-long test-gpu lint lint-gpu check-generated \
	check dist setup setup-bench clean

help: ## list the targets
	@sed -nE 's/^([a-z0-9-]+):.*## (.*)/\1|\2/p' $(MAKEFILE_LIST) | awk -F '|' '{ printf "%-16s %s\n", $$1, $$2 }'

build: ## build bin/millrace
	$(GO_BUILD) -o bin/millrace ./cmd/millrace

demo: build ## run a generated network on several stages, with no MPI
	bin/millrace demo

test: lint lint-gpu check-generated check-arm64 test-gpu test-go ## install what is missing, lint, and test every feature

# Without -count=1, Go's cache spares the packages that a change didn't touch.
check: $(APIDIFF) ## vet, the released Go names and the quick tests: run it before each commit
	go vet -tags long,release ./...
	go test -tags release -run '^TestAPI$$' ./internal/testing/release -apidiff $(APIDIFF)
	env -u MILLRACE_DATA -u MILLRACE_TEST_STRICT go test $$(go list ./... | grep -v /systemtest)

# The race detector sees only Go, so one MPI shows it nearly everything. It is also spared the packages
# and tests that mostly go through lists of cases. test-race leaves out nothing.
RACE_PACKAGES = $$(go list ./... | grep -vE '/(plan|checker|examples|bench|cmd|sparse/files)(/|$$)')
RACE_SKIP := /^mpich$$|//^mpich$$|^Test(Collectives|Operations|FileContents|FileFullDisk|StructsMatchC|.*OnTwoHosts)$$

# On two busy cores, the system tests together outlast the ten minutes that Go gives a package.
test-go: $(GOTESTSUM) ## the Go tests alone, plain and with the race detector
	$(GO_TEST) -timeout 20m ./...
	$(GO_TEST) -timeout 20m -race -skip '$(RACE_SKIP)' $(RACE_PACKAGES)

test-race: $(GOTESTSUM) ## the Go tests with the race detector, under both MPIs
	$(GO_TEST) -timeout 20m -race ./...

test-long: setup test-arm64 test-race $(GOTESTSUM) ## the slow and the large cases
	$(GO_TEST) -tags long -run '^TestLong' -p 1 -timeout 60m ./...

lint: $(GOLANGCI_LINT) ## go vet, golangci-lint and shellcheck
	go vet -tags long,release ./...
	$(GOLANGCI_LINT) run ./...
	@$(call with,shellcheck,grep -rlE '^#!.*sh$$' .ci scripts | xargs -t shellcheck -x)

dist: ## pack the command, job files and manual into dist/
	$(GO_BUILD) -trimpath -o build/dist/millrace ./cmd/millrace
	scripts/pack build/dist/millrace '$(or $(VERSION),devel)'

setup: ## install the Debian packages that the tests use
	@scripts/install-packages $(sort $(TEST_PACKAGES))

setup-bench:
	@scripts/install-packages $(sort $(BENCH_PACKAGES))

clean: ## remove all that make has built
	rm -rf bin build dist

$(TOOLS)/conda-golangci-lint-%:
	@mkdir -p $(@D)
	prefix=$$(scripts/conda-env golangci-lint-$* golangci-lint=$*); cp "$$prefix/bin/golangci-lint" $@

$(TOOLS)/golangci-lint-%/golangci-lint:
	@echo "Building golangci-lint $* into $(@D), which takes a few minutes, once."
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*

$(TOOLS)/gotestsum-%/gotestsum:
	@echo "Building gotestsum $* into $(@D)."
	GOBIN=$(@D) go install gotest.tools/gotestsum@v$*
