package mpi

import (
	"math"
	"reflect"
	"strconv"

	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// An Op is a way to combine elements. It also takes arrays of what it is for,
// such as [3]float64, and combines each place in them separately.
type Op int

// The reductions, and the elements that each is for. Min and Max follow Go's
// min and max: a NaN on any rank gives NaN, and -0 is less than +0. For MinLoc
// and MaxLoc too a NaN beats every number.
const (
	Sum    Op = iota + 1 // numbers
	Prod                 // numbers
	Min                  // integers and floats
	Max                  // integers and floats
	LAnd                 // booleans and integers
	LOr                  // booleans and integers
	LXor                 // booleans and integers
	BAnd                 // integers
	BOr                  // integers
	BXor                 // integers
	MinLoc               // Loc: the least value, with the least index that has it
	MaxLoc               // Loc: the greatest value, with the least index that has it

	Replace // one-sided calls only: the new element takes the old one's place
	NoOp    // FetchAndOp only: the element stays as it is
)

// A Loc is a value and where it was found, for [MinLoc] and [MaxLoc].
type Loc[T int | int32 | int64 | float32 | float64] struct {
	Value T
	Index int32
}

// Reducible is any type that some [Op] can combine as a whole. The reductions take arrays of
// these too. No constraint can say that, so they check the type as they run, and give [ErrOp].
type Reducible interface {
	~bool | ~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128 |
		Loc[int] | Loc[int32] | Loc[int64] | Loc[float32] | Loc[float64]
}

// A family is a set of kinds of element.
type family int

const (
	booleans family = 1 << iota
	integers
	floats
	complexes
	locs
)

var ops = [...]struct {
	name   string
	handle *libmpi.Handle
	takes  family
}{
	Sum:     {"Sum", &libmpi.Sum, integers | floats | complexes},
	Prod:    {"Prod", &libmpi.Prod, integers | floats | complexes},
	Min:     {"Min", &libmpi.Min, integers | floats},
	Max:     {"Max", &libmpi.Max, integers | floats},
	LAnd:    {"LAnd", &libmpi.LAnd, booleans | integers},
	LOr:     {"LOr", &libmpi.LOr, booleans | integers},
	LXor:    {"LXor", &libmpi.LXor, booleans | integers},
	BAnd:    {"BAnd", &libmpi.BAnd, integers},
	BOr:     {"BOr", &libmpi.BOr, integers},
	BXor:    {"BXor", &libmpi.BXor, integers},
	MinLoc:  {"MinLoc", &libmpi.MinLoc, locs},
	MaxLoc:  {"MaxLoc", &libmpi.MaxLoc, locs},
	Replace: {name: "Replace"},
	NoOp:    {name: "NoOp"},
}

func (op Op) valid() bool { return op >= Sum && int(op) < len(ops) }

func (op Op) String() string {
	if !op.valid() {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return ops[op].name
}

var datatypes = [...]struct {
	plain, loc *libmpi.Handle
	family     family
	bytes      int
}{
	reflect.Bool:       {&libmpi.Bool, nil, booleans, 1},
	reflect.Int:        {&libmpi.Int64, &libmpi.Int64Loc, integers, 8},
	reflect.Int8:       {&libmpi.Int8, nil, integers, 1},
	reflect.Int16:      {&libmpi.Int16, nil, integers, 2},
	reflect.Int32:      {&libmpi.Int32, &libmpi.Int32Loc, integers, 4},
	reflect.Int64:      {&libmpi.Int64, &libmpi.Int64Loc, integers, 8},
	reflect.Uint:       {&libmpi.Uint64, nil, integers, 8},
	reflect.Uint8:      {&libmpi.Uint8, nil, integers, 1},
	reflect.Uint16:     {&libmpi.Uint16, nil, integers, 2},
	reflect.Uint32:     {&libmpi.Uint32, nil, integers, 4},
	reflect.Uint64:     {&libmpi.Uint64, nil, integers, 8},
	reflect.Uintptr:    {&libmpi.Uint64, nil, integers, 8},
	reflect.Float32:    {&libmpi.Float32, &libmpi.Float32Loc, floats, 4},
	reflect.Float64:    {&libmpi.Float64, &libmpi.Float64Loc, floats, 8},
	reflect.Complex64:  {&libmpi.Complex64, nil, complexes, 8},
	reflect.Complex128: {&libmpi.Complex128, nil, complexes, 16},
}

// A reduction is an Op and the type that it is asked to combine. The zero
// reduction stands for a UserOp.
type reduction struct {
	op      Op
	element reflect.Type
}

func reductionOf[T any](op Op) reduction { return reduction{op, reflect.TypeFor[T]()} }

// locTypes holds each Loc, by the kind of its Value.
var locTypes = map[reflect.Kind]reflect.Type{
	reflect.Int:     reflect.TypeFor[Loc[int]](),
	reflect.Int32:   reflect.TypeFor[Loc[int32]](),
	reflect.Int64:   reflect.TypeFor[Loc[int64]](),
	reflect.Float32: reflect.TypeFor[Loc[float32]](),
	reflect.Float64: reflect.TypeFor[Loc[float64]](),
}

// reducedAs returns the operand that MPI sees in a type: the type itself, or what an
// array holds. The family is zero if no Op takes it.
func reducedAs(t reflect.Type) (libmpi.Element, family) {
	switch kind := t.Kind(); {
	case element.IsScalar(kind):
		known := &datatypes[kind]
		return libmpi.Element{Type: *known.plain, Bytes: known.bytes}, known.family
	case kind == reflect.Array:
		return reducedAs(t.Elem())
	case kind == reflect.Struct && t.NumField() > 0:
		value := t.Field(0).Type.Kind()
		if loc := locTypes[value]; loc != nil && t.ConvertibleTo(loc) {
			return libmpi.Element{Type: *datatypes[value].loc, Bytes: int(t.Size())}, locs
		}
	}
	return libmpi.Element{}, 0
}

func (op Op) combines(f family) bool { return op.valid() && ops[op].takes&f != 0 }

func errOp(call string, op Op, t reflect.Type) error {
	if _, family := reducedAs(t); family == 0 {
		return refuse(call, ErrOp, "%v cannot combine elements of type %v: an Op takes booleans, numbers, Locs, or arrays of those", op, t)
	}
	return refuse(call, ErrOp, "%v cannot combine elements of type %v", op, t)
}

// reduces sets the operation, and returns how many operands an element holds. From here on the plan
// counts operands, as MPI does. So it follows the checks of the buffers, whose errors count elements.
func (p *plan) reduces(r reduction) (operands int) {
	if r.element == nil {
		p.countElements(nil)
		return 1
	}
	operand, family := reducedAs(r.element)
	if p.err == nil && !r.op.combines(family) {
		p.err = errOp(p.call, r.op, r.element)
	}
	if p.err != nil {
		return 1
	}
	p.Type, p.Op, p.noted.Args = operand.Type, libmpi.SafeOp(*ops[r.op].handle, operand.Type), ops[r.op].name
	if operand.Bytes == p.Unit { // a short call is spared the division
		return 1
	}
	operands, p.Unit = p.Unit/operand.Bytes, operand.Bytes
	return operands
}

// elementwise plans a reduction whose result is as long as send, and so can be made in pieces.
func (p *plan) elementwise(r reduction) {
	n := len(p.Send) / p.Unit
	p.Count = n * p.reduces(r)
	if most := p.comm.session.pieceBytes; len(p.Send) > min(most, math.MaxInt32) { // a short call is spared the division
		p.Piece = min(most/p.Unit, math.MaxInt32)
	}
	p.noted.Count = n
}
