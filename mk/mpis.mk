# MPIs other than Debian's. MPIS may name some of those in scripts/test-mpis.

TEST_PACKAGES += python3-mpi4py
.PHONY: test-mpis
test-long: test-mpis

test-mpis: ## run one build under Open MPI 5, MPICH 5 in both its ABIs, Intel MPI and MVAPICH
	$(GO_BUILD) -o build/mpis/millrace ./cmd/millrace
	go test -c -o build/mpis/ ./internal/libmpi ./mpi ./collectives
	scripts/test-mpis build/mpis $(MPIS)
