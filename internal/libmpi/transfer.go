package libmpi

/*
#cgo noescape mr_transfer
#cgo nocallback mr_transfer
#cgo noescape mr_test
#cgo nocallback mr_test
#cgo noescape mr_test_all
#cgo nocallback mr_test_all
#cgo noescape mr_start_all
#cgo nocallback mr_start_all
#cgo noescape mr_probe
#cgo nocallback mr_probe
#include "shim.h"
*/
import "C"

import (
	"cmp"
	"slices"
	"time"
	"unsafe"
)

// NoTest is the patience with which a transfer starts and is not tested at all.
const NoTest time.Duration = -1

// An Outcome is the state of a request or a probe. With an error it is Done.
type Outcome struct {
	Pending            Handle // the request, which outlasts Done only if persistent; the message, once a matching probe is Done
	Source, Tag, Bytes int    // of a receive or a probe that is Done
	code               C.int
	Done, Cancelled    bool

	// The caller of TestAll sets these where it can. Each spares a call to MPI.
	NoEnvelope, NotCancelled bool
}

// This compiles only if Outcome is as large as the struct that it mirrors.
var _ [C.sizeof_struct_outcome]byte = [unsafe.Sizeof(Outcome{})]byte{}

func (out *Outcome) inC() *C.struct_outcome { return (*C.struct_outcome)(unsafe.Pointer(out)) }

// eagerTests is enough for a reply from another core, or from a fast network.
const eagerTests = 1000

// EnableBusyPoll says that each rank has a core, so that a poll need not yield at once.
func EnableBusyPoll() { C.mr_eager_tests = eagerTests }

// A Verb is a kind of transfer.
type Verb uint32

// The transfers. For Mrecv the communicator is the matched message, and peer and tag are unused.
const (
	Send  Verb = C.SEND
	Ssend Verb = C.SSEND
	Recv  Verb = C.RECV
	Mrecv Verb = C.MRECV

	// These make a persistent request, with a patience of NoTest.
	SendInit Verb = C.SEND_INIT
	RecvInit Verb = C.RECV_INIT
)

// chars also makes the buffer escape to the heap. MPI may use it after the call,
// by which time a goroutine's stack may have moved.
func chars(b []byte) *C.char {
	p := (*C.char)(unsafe.Pointer(unsafe.SliceData(b)))
	if escape.never {
		escape.sink = p
	}
	return p
}

var escape struct {
	never bool
	sink  *C.char
}

// An Element is a datatype and its size. The zero Element is a byte.
type Element struct {
	Type    Handle
	Bytes   int
	Padding int // those of the bytes that do not travel
}

// count returns a buffer's length in elements, and their datatype.
func (e Element) count(buffer []byte) (C.int64_t, C.handle) {
	if e.Type == 0 {
		return C.int64_t(len(buffer)), C.handle(byteType)
	}
	return C.int64_t(len(buffer) / e.Bytes), C.handle(e.Type)
}

func (e Element) run(bytes int) C.struct_run {
	return C.struct_run{count: C.int64_t(bytes / max(e.Bytes, 1)), _type: C.handle(cmp.Or(e.Type, byteType))}
}

// Transfer starts to send or receive a buffer of any length, polls for the end,
// and fills a zero Outcome. Unless that is Done, the caller pins the buffer and goes on with Test.
// It follows [BeginStart].
func (out *Outcome) Transfer(verb Verb, comm Handle, buffer []byte, of Element, peer, tag int, patience time.Duration) error {
	n, element := of.count(buffer)
	C.mr_transfer(out.inC(), uint32(verb), address(buffer, 1), n, element,
		C.int(peer), C.int(tag), C.handle(comm), C.int64_t(patience))
	return check(out.code)
}

// SmallBytes is a size up to which MPIs send without waiting for the receive.
const SmallBytes = 256

// SendSmall is MPI_Send, which is quicker than a request. It can block if the
// receiver's queue is full, so it declines a large message, a crowded host, and
// all but one goroutine at a time.
func SendSmall(comm Handle, buffer []byte, dest, tag int) (sent bool, err error) {
	if len(buffer) > SmallBytes || C.mr_eager_tests == 0 || calls.closed.Load() || sending.Swap(true) {
		return false, nil
	}
	err = ErrFinalized
	if !calls.closed.Load() {
		err = check(C.mr_Send(chars(buffer), C.int(len(buffer)), C.handle(byteType), C.int(dest), C.int(tag), C.handle(comm)))
	}
	sending.Store(false)
	return true, err
}

// Test polls one request. Once it is Done, the handle is gone.
func Test(request Handle, patience time.Duration) (Outcome, error) {
	if !calls.enter() {
		return Outcome{Done: true}, ErrFinalized
	}
	defer calls.leave()
	var out Outcome
	C.mr_test(out.inC(), C.handle(request), C.int64_t(patience))
	return out, check(out.code)
}

// Batch is the most requests that TestAll and StartAll take.
const Batch = C.BATCH

// TestAll polls the Pending request of each Outcome until all are Done, and
// calls done for each that is.
func TestAll(outs []Outcome, patience time.Duration, done func(i int, err error)) {
	if !calls.enter() {
		return
	}
	// A failure of the whole call leaves requests pending, and Test then reports it for each.
	C.mr_test_all(C.int(len(outs)), outs[0].inC(), C.int64_t(patience))
	calls.leave()
	for i := range outs {
		if code := outs[i].code; code != 0 {
			done(i, nonblockingCall(func() C.int { return code }))
		} else if outs[i].Done {
			done(i, nil)
		}
	}
}

// StartAll starts persistent requests, whose handles it may change.
func StartAll(requests []Handle) error {
	return nonblockingCall(func() C.int { return C.mr_start_all(C.int(len(requests)), (*C.handle)(unsafe.Pointer(&requests[0]))) })
}

// FreeRequest frees a persistent request that is not under way.
func FreeRequest(request Handle) error {
	return nonblockingCall(func() C.int { return C.mr_Request_free((*C.handle)(unsafe.Pointer(&request))) })
}

// Cancel asks that a receive not happen. It must still be tested until Done,
// and may turn out not to be Cancelled.
func Cancel(request Handle) error {
	return nonblockingCall(func() C.int { return C.mr_Cancel((*C.handle)(unsafe.Pointer(&request))) })
}

// Probe polls for a message. With match it also takes the message, which then
// only Mrecv can receive.
func Probe(comm Handle, source, tag int, match bool, patience time.Duration) (Outcome, error) {
	if !calls.enter() {
		return Outcome{Done: true}, ErrFinalized
	}
	defer calls.leave()
	var out Outcome
	C.mr_probe(out.inC(), C.int(source), C.int(tag), C.handle(comm), C.bool(match), C.int64_t(patience))
	return out, check(out.code)
}

// A Completion is a request that Tester.Some found done.
type Completion struct {
	Index int
	Outcome
	Err error
}

// A Tester polls many requests at once, reusing its memory. The zero value is ready.
type Tester struct {
	// If Timed is set, Some sets Busy to the part of its poll that went in moving data.
	Timed bool
	Busy  time.Duration

	// C fills these. As local variables they would be allocated for each poll.
	busy     C.int64_t
	count    C.int
	indices  []C.int
	outcomes []Outcome
	done     []Completion
}

// Some polls until at least one request is done, and returns those that are.
// The result is valid until the next call.
func (t *Tester) Some(requests []Handle, patience time.Duration) ([]Completion, error) {
	n := len(requests)
	t.Busy = 0
	if n == 0 {
		return nil, nil
	}
	if !calls.enter() {
		return nil, ErrFinalized
	}
	defer calls.leave()
	t.indices = slices.Grow(t.indices[:0], n)[:n]
	t.outcomes = slices.Grow(t.outcomes[:0], n)[:n]
	var busy *C.int64_t
	if t.Timed {
		busy = &t.busy
	}
	code := C.mr_test_some(C.int(n), (*C.handle)(unsafe.Pointer(&requests[0])),
		&t.indices[0], t.outcomes[0].inC(), &t.count, C.int64_t(patience), busy)
	if code != 0 {
		return nil, describe(code)
	}
	if t.done = t.done[:0]; t.Timed {
		t.Busy = time.Duration(t.busy)
	}
	for i := range int(t.count) {
		t.done = append(t.done, Completion{int(t.indices[i]), t.outcomes[i], check(t.outcomes[i].code)})
	}
	return t.done, nil
}
