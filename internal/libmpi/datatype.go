package libmpi

// #include "shim.h"
import "C"

import (
	"cmp"
	"sync"
)

// derived holds the datatypes that have been made and not freed. It changes only
// inside the gate, so that it is complete once Close has succeeded.
var derived sync.Map // Handle to nothing

// newType commits the datatype that build makes. It lasts until FreeType or FreeTypes.
func newType(build func(made *C.handle) C.int) (Handle, error) {
	var made C.handle
	err := nonblockingCall(func() C.int {
		if code := build(&made); code != 0 {
			return code
		}
		derived.Store(Handle(made), nil)
		return C.mr_Type_commit(&made)
	})
	return Handle(made), err
}

// Contiguous makes the datatype of a run of elements that fill some bytes.
func Contiguous(of Element, bytes int) (Handle, error) {
	return newType(func(made *C.handle) C.int {
		return C.mr_Type_contiguous(C.int(bytes/max(of.Bytes, 1)), C.handle(cmp.Or(of.Type, byteType)), made)
	})
}

// FreeType is MPI_Type_free.
func FreeType(datatype Handle) error {
	return nonblockingCall(func() C.int { return freeType(datatype) })
}

func freeType(datatype Handle) C.int {
	derived.Delete(datatype) // first, since MPI may give the handle out again at once
	handle := C.handle(datatype)
	return C.mr_Type_free(&handle)
}

// FreeTypes frees the datatypes that are left, of which MPICH would otherwise warn.
// It follows a Close that has succeeded: until then, any goroutine may be about to use one.
func FreeTypes() {
	for datatype := range derived.Range {
		freeType(datatype.(Handle)) // the worst that can follow a failure is that warning
	}
}
