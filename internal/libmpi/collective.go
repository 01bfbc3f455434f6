package libmpi

/*
#cgo noescape mr_collective
#cgo nocallback mr_collective
#include "shim.h"
*/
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

	NeighborAllgather  Kind = C.KIND_Neighbor_allgather
	NeighborAllgatherv Kind = C.KIND_Neighbor_allgatherv
	NeighborAlltoall   Kind = C.KIND_Neighbor_alltoall
	NeighborAlltoallv  Kind = C.KIND_Neighbor_alltoallv
)

// A Collective holds the arguments of any collective. Each kind reads those it needs.
type Collective struct {
	Kind       Kind
	Send, Recv []byte // Bcast uses Recv
	InPlace    bool
	Count      int // elements of Type a rank, or with no Type bytes; a reduction's must fit 32 bits
	Type, Op   Handle
	Root       int
	callsGo    bool // set by Combining

	SendShares, RecvShares Shares
}

// Shares says how a buffer is divided among ranks: a count for each, then a
// displacement for each, and then room for collective.c to narrow them to ints.
type Shares []int64

// NewShares returns empty shares for some ranks.
func NewShares(ranks int) Shares { return make(Shares, 3*ranks, 3*ranks+1) } // never a nil pointer

// Set gives a rank n elements from at.
func (s Shares) Set(rank, at, n int) { s[rank], s[len(s)/3+rank] = int64(n), int64(at) }

// Of returns where a rank's share starts, and its length.
func (s Shares) Of(rank int) (at, n int) { return int(s[len(s)/3+rank]), int(s[rank]) }

// Counts returns the length of each share.
func (s Shares) Counts() []int64 { return s[:len(s)/3] }

func (s Shares) inC() *C.int64_t { return (*C.int64_t)(unsafe.SliceData(s)) }

// HasLargeCounts reports whether the counts and displacements of the "v" collectives may exceed 32 bits.
func HasLargeCounts() bool { return bool(C.mr_has_large_counts()) }

// Run makes the blocking call, which holds an OS thread until it returns.
func (c *Collective) Run(comm Handle) error {
	if c.callsGo {
		return blockingCall(func() C.int {
			return C.mr_combining(c.inC(new(C.struct_collective), comm), address(c.Send, 0), address(c.Recv, 1))
		})
	}
	if !enterBlocking() { // blockingCall is written out, since it would show in the time of a short call
		return ErrFinalized
	}
	var call C.struct_collective
	err := check(C.mr_collective(c.inC(&call, comm), address(c.Send, 0), address(c.Recv, 1), c.SendShares.inC(), c.RecvShares.inC(), nil))
	blocking.Add(-1)
	return err
}

// Start makes the nonblocking call, and returns its request. It follows [BeginStart].
func (c *Collective) Start(comm Handle) (Handle, error) {
	var request C.handle
	call := C.struct_collective{nonblocking: true}
	code := C.mr_collective(c.inC(&call, comm), address(c.Send, 0), address(c.Recv, 1), c.SendShares.inC(), c.RecvShares.inC(), &request)
	return Handle(request), check(code)
}

// inC fills call in place, since copying it would show in the time of a short collective.
func (c *Collective) inC(call *C.struct_collective, comm Handle) *C.struct_collective {
	call.kind, call.root, call.count, call.in_place = uint32(c.Kind), C.int(c.Root), C.int64_t(c.Count), C.bool(c.InPlace)
	call.comm, call._type, call.op = C.handle(comm), C.handle(cmp.Or(c.Type, byteType)), C.handle(c.Op)
	call.send_shares, call.recv_shares = C.int(len(c.SendShares)/3), C.int(len(c.RecvShares)/3)
	return call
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
