# The microbenchmarks, beside the same loops in C on each installed MPI.
# COMPARE holds flags for bench/compare, such as "-only latency -rounds 9".

MPI_PEERS = $(foreach mpi,openmpi mpich,$(if $(shell command -v mpicc.$(mpi)),build/bench/mpi-$(mpi)))

.PHONY: bench-plots

bench-mpi: build $(MPI_PEERS) ## compare the microbenchmarks with C, on both MPIs
	go run ./bench/compare $(COMPARE)

bench-plots: build $(MPI_PEERS) ## draw the plots of docs/microbenchmarks.md again
	go run ./bench/compare -plots docs/plots $(COMPARE)

build/bench/mpi-%: bench/peers/mpi.c
	@mkdir -p $(@D)
	mpicc.$* -O2 -Wall -Wextra -pthread -o $@ $<
