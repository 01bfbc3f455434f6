package libmpi

// #include "shim.h"
import "C"

// ownOps holds the stand-ins of ops.c, by predefined operation and datatype.
var ownOps map[[2]Handle]Handle

func createOps() error {
	var made [C.OWN_OPS]C.handle
	if err := check(C.mr_create_ops(&made[0])); err != nil {
		return err
	}
	ownOps = map[[2]Handle]Handle{
		{Sum, Int8}: Handle(made[0]), {Sum, Uint8}: Handle(made[0]),
		{Sum, Int16}: Handle(made[1]), {Sum, Uint16}: Handle(made[1]),
	}
	for i, unsigned := range []Handle{Uint8, Uint16, Uint32, Uint64} {
		ownOps[[2]Handle{Min, unsigned}] = Handle(made[2+i])
		ownOps[[2]Handle{Max, unsigned}] = Handle(made[6+i])
	}
	return nil
}

// Sound returns an operation that does to integers of a datatype what op should.
func Sound(op, datatype Handle) Handle {
	if own, ok := ownOps[[2]Handle{op, datatype}]; ok {
		return own
	}
	return op
}
