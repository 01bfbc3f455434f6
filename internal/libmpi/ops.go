package libmpi

// #include "shim.h"
import "C"

// A reduction is a predefined operation on a predefined datatype.
type reduction struct{ op, datatype Handle }

// ownOps holds the operations of ops.c, by the reduction that each replaces.
var ownOps = map[reduction]Handle{}

func replaceIntegerOps() error {
	return replaceOps(map[reduction]C.enum_own_op{
		{Sum, Int8}: C.OP_sum_8, {Sum, Uint8}: C.OP_sum_8,
		{Sum, Int16}: C.OP_sum_16, {Sum, Uint16}: C.OP_sum_16,
		{Min, Uint8}: C.OP_min_uint8, {Max, Uint8}: C.OP_max_uint8,
		{Min, Uint16}: C.OP_min_uint16, {Max, Uint16}: C.OP_max_uint16,
		{Min, Uint32}: C.OP_min_uint32, {Max, Uint32}: C.OP_max_uint32,
		{Min, Uint64}: C.OP_min_uint64, {Max, Uint64}: C.OP_max_uint64,
	})
}

func replaceFloatOps() error {
	return replaceOps(map[reduction]C.enum_own_op{
		{Min, Float32}: C.OP_min_float, {Max, Float32}: C.OP_max_float,
		{Min, Float64}: C.OP_min_double, {Max, Float64}: C.OP_max_double,
		{MinLoc, Float32Loc}: C.OP_minloc_float, {MaxLoc, Float32Loc}: C.OP_maxloc_float,
		{MinLoc, Float64Loc}: C.OP_minloc_double, {MaxLoc, Float64Loc}: C.OP_maxloc_double,
	})
}

func replaceOps(replacements map[reduction]C.enum_own_op) error {
	for replaced, own := range replacements {
		var made C.handle
		if err := check(C.mr_create_op(own, &made)); err != nil {
			return err
		}
		ownOps[replaced] = Handle(made)
	}
	return nil
}

// SafeOp returns an operation that does to elements of a datatype what op should.
func SafeOp(op, datatype Handle) Handle {
	if op == Sum && datatype != Int8 && datatype != Uint8 && datatype != Int16 && datatype != Uint16 {
		return op // the commonest reduction is spared the lookup
	}
	if own, ok := ownOps[reduction{op, datatype}]; ok {
		return own
	}
	return op
}
