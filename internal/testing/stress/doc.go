// Package stress checks make test-stress itself. That target runs the tests that
// lean on cgo where a mistake in sharing memory with C is all but sure to crash:
// with constant garbage collection, checkptr, cgocheck2, and the allocator in
// malloc/. This package makes such mistakes, and its test shows that all four
// conditions hold on MPI ranks. It is empty without the build tag stress.
package stress
