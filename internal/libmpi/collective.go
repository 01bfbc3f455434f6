package libmpi

// #include "shim.h"
import "C"

import (
	"cmp"
	"unsafe"
)

// A Kind names a collective.
type Kind uint32

// The collectives.
const (
	Barrier            Kind = C.KIND_Barrier
	Bcast              Kind = C.KIND_Bcast
	Gather             Kind = C.KIND_Gather
	Gatherv            Kind = C.KIND_Gatherv
	Scatter            Kind = C.KIND_Scatter
	Scatterv           Kind = C.KIND_Scatterv
	Allgather          Kind = C.KIND_Allgather
	Allgatherv         Kind = C.KIND_Allgatherv
	Alltoall           Kind = C.KIND_Alltoall
	Alltoallv          Kind = C.KIND_Alltoallv
	Reduce             Kind = C.KIND_Reduce
	Allreduce          Kind = C.KIND_Allreduce
	ReduceScatter      Kind = C.KIND_Reduce_scatter
	ReduceScatterBlock Kind = C.KIND_Reduce_scatter_block
	Scan               Kind = C.KIND_Scan
	Exscan             Kind = C.KIND_Exscan
)

// A Collective holds the arguments of any collective. Each kind reads those it needs.
type Collective struct {
	Kind       Kind
	Send, Recv []byte // Bcast uses Recv
	InPlace    bool
	Count      int // elements of Type a rank, or with no Type bytes; a reduction's must fit 32 bits
	Type, Op   Handle
	Root       int

	// A count for each rank, followed by a displacement for each.
	SendLayout, RecvLayout []int32
}

// Run makes the blocking call, which holds an OS thread until it returns.
func (c *Collective) Run(comm Handle) error {
	return blockingCall(func() C.int { return c.call(comm, false).code })
}

// Start makes the nonblocking call, and returns its request.
func (c *Collective) Start(comm Handle) (request Handle, err error) {
	err = nonblockingCall(func() C.int {
		out := c.call(comm, true)
		request = Handle(out.pending)
		return out.code
	})
	return request, err
}

func (c *Collective) call(comm Handle, nonblocking bool) C.struct_outcome {
	return C.mr_collective(C.struct_collective{
		kind: uint32(c.Kind), root: C.int(c.Root), count: C.int64_t(c.Count),
		comm: C.handle(comm), _type: C.handle(cmp.Or(c.Type, byteType)), op: C.handle(c.Op),
		in_place: C.bool(c.InPlace), nonblocking: C.bool(nonblocking),
	}, address(c.Send, 0), address(c.Recv, 1), ints(c.SendLayout), ints(c.RecvLayout),
		C.int(max(len(c.SendLayout), len(c.RecvLayout))/2))
}

// nothing stands in for empty buffers. Go gives those equal or nil addresses,
// which MPI refuses as aliases, and which a RecvGuard cannot mark.
var nothing [2]C.char

func address(buffer []byte, side int) *C.char {
	if len(buffer) == 0 {
		return &nothing[side]
	}
	return chars(buffer)
}

func ints(s []int32) *C.int { return (*C.int)(unsafe.SliceData(s)) }

// Contiguous makes the datatype of a run of elements that fill some bytes.
func Contiguous(of Element, bytes int) (Handle, error) {
	var made C.handle
	err := nonblockingCall(func() C.int {
		if code := C.mr_Type_contiguous(C.int(bytes/max(of.Bytes, 1)), C.handle(cmp.Or(of.Type, byteType)), &made); code != 0 {
			return code
		}
		return C.mr_Type_commit(&made)
	})
	return Handle(made), err
}

// FreeType is MPI_Type_free.
func FreeType(datatype Handle) error {
	handle := C.handle(datatype)
	return nonblockingCall(func() C.int { return C.mr_Type_free(&handle) })
}
