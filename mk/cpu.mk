# The generator of the CPU kernels, which is a module of its own.

.PHONY: check-assembly
check-generated: check-assembly

check-assembly: $(GOLANGCI_LINT) ## check that the CPU kernels and the formulas are what their generator writes
	cd cpu/asm && go vet . && $(GOLANGCI_LINT) run .
	@mkdir -p build
	go -C cpu/asm run . -pkg cpu -out ../../build/kernel_amd64.s -go ../../build/formulas.go.txt -cuda ../../build/formulas.cuh
	diff internal/kernel/arith/formulas.go build/formulas.go.txt
	diff gpu/kernels/formulas.cuh build/formulas.cuh
	@# Short of registers, avo would take those that only AVX-512 has.
	! grep -E '\bY(1[6-9]|[23][0-9])\b' cpu/kernel_amd64.s
	diff <(tail -n +2 cpu/kernel_amd64.s) <(tail -n +2 build/kernel_amd64.s)
