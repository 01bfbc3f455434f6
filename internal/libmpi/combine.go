package libmpi

// #include "shim.h"
import "C"

import (
	"sync"
	"unsafe"
)

// A Combine sets each of n elements at inout to that at in, combined with it.
// It may be called on any goroutine, and must not panic.
type Combine func(in, inout unsafe.Pointer, n int)

// MPI tells an operation nothing about the reduction that it serves but the datatype.
// So each reduction under way has a datatype to itself: an alias of its element's.
var combiners = struct {
	sync.Mutex                     // guards the fields below
	byAlias    map[Handle]Combine  // of the reductions under way
	unused     map[Handle][]Handle // aliases that are not in use, by the element's datatype
}{byAlias: map[Handle]Combine{}, unused: map[Handle][]Handle{}}

// goOps are MPI's operations that call Go, by whether they are commutative.
var goOps = map[bool]func() (Handle, error){false: goOp(false), true: goOp(true)}

// emptyReductionsCommute has a reduction of no elements use the commutative operation, which is never called.
// For such a reduction MVAPICH's tuning table chooses an algorithm that asserts that the operation commutes.
var emptyReductionsCommute bool

func goOp(commutative bool) func() (Handle, error) {
	return sync.OnceValues(func() (Handle, error) {
		startRelay()
		var made C.handle
		err := nonblockingCall(func() C.int { return C.mr_create_go_op(C.bool(commutative), &made) })
		return Handle(made), err
	})
}

// startRelay starts the goroutine that combines for threads which cannot call Go; see combine.c.
var startRelay = sync.OnceFunc(func() {
	C.mr_open_relay()
	go func() {
		for {
			mrCombine(C.mr_await_operands())
			C.mr_combined()
		}
	}()
})

// Combining calls reduce, which must make the reduction c and wait for its end, with combine as the operation.
func (c *Collective) Combining(combine Combine, commutative bool, reduce func() error) error {
	op, err := goOps[commutative || c.Count == 0 && emptyReductionsCommute]()
	if err != nil {
		return err
	}
	element := c.Type
	alias, err := takeAlias(element, combine)
	if err != nil {
		return err
	}
	defer returnAlias(element, alias)
	c.Op, c.Type, c.callsGo = op, alias, true
	return reduce()
}

func takeAlias(element Handle, combine Combine) (alias Handle, err error) {
	combiners.Lock()
	if unused := combiners.unused[element]; len(unused) > 0 {
		alias, combiners.unused[element] = unused[len(unused)-1], unused[:len(unused)-1]
	} else {
		combiners.Unlock() // another thread may need it while holding a lock of MPI's
		if alias, err = newType(func(made *C.handle) C.int { return C.mr_Type_contiguous(1, C.handle(element), made) }); err != nil {
			return 0, err
		}
		combiners.Lock()
	}
	combiners.byAlias[alias] = combine
	combiners.Unlock()
	return alias, nil
}

func returnAlias(element, alias Handle) {
	combiners.Lock()
	defer combiners.Unlock()
	delete(combiners.byAlias, alias)
	combiners.unused[element] = append(combiners.unused[element], alias)
}

//export mrCombine
func mrCombine(operands *C.struct_operands) {
	combiners.Lock()
	combine := combiners.byAlias[Handle(operands.datatype)]
	combiners.Unlock()
	if combine != nil { // MPI may go on with a reduction that has failed, or that shutdown has cut short
		combine(operands.in, operands.inout, int(operands.length))
	}
}
