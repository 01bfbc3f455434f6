package libmpi

/*
#cgo noescape mr_test_some
#cgo nocallback mr_test_some
#include "shim.h"
*/
import "C"

import (
	"slices"
	"time"
	"unsafe"
)

// NoTest is the patience with which a transfer starts and is not tested at all.
const NoTest time.Duration = -1

// An Outcome is the state of a request or a probe. With an error it is Done.
type Outcome struct {
	Pending            Handle // the request, until Done; the message, once a matching probe is Done
	Source, Tag, Bytes int    // of a receive or a probe that is Done
	Done, Cancelled    bool
}

func outcomeOf(out *C.struct_outcome) (Outcome, error) {
	return Outcome{
		Pending: Handle(out.pending),
		Source:  int(out.source), Tag: int(out.tag), Bytes: int(out.bytes),
		Done: bool(out.done), Cancelled: bool(out.cancelled),
	}, check(out.code)
}

// A Verb is a kind of transfer.
type Verb uint32

// The transfers. For Mrecv the communicator is the matched message, and peer and tag are unused.
const (
	Send  Verb = C.SEND
	Ssend Verb = C.SSEND
	Recv  Verb = C.RECV
	Mrecv Verb = C.MRECV
)

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

// Transfer starts to send or receive a buffer of any length, and polls for the
// end. Unless it is Done, the caller pins the buffer and goes on with Test.
func Transfer(verb Verb, comm Handle, buffer []byte, peer, tag int, patience time.Duration) (Outcome, error) {
	if !enter() {
		return Outcome{Done: true}, ErrFinalized
	}
	defer leave()
	out := C.mr_transfer(uint32(verb), chars(buffer), C.int64_t(len(buffer)),
		C.int(peer), C.int(tag), C.handle(comm), C.int64_t(patience))
	return outcomeOf(&out)
}

// Test polls one request. Once it is Done, the handle is gone.
func Test(request Handle, patience time.Duration) (Outcome, error) {
	if !enter() {
		return Outcome{Done: true}, ErrFinalized
	}
	defer leave()
	out := C.mr_test(C.handle(request), C.int64_t(patience))
	return outcomeOf(&out)
}

// Cancel asks that a receive not happen. It must still be tested until Done,
// and may turn out not to be Cancelled.
func Cancel(request Handle) error {
	return brief(func() C.int { return C.mr_Cancel((*C.handle)(unsafe.Pointer(&request))) })
}

// Probe polls for a message. With match it also takes the message, which then
// only Mrecv can receive.
func Probe(comm Handle, source, tag int, match bool, patience time.Duration) (Outcome, error) {
	if !enter() {
		return Outcome{Done: true}, ErrFinalized
	}
	defer leave()
	out := C.mr_probe(C.int(source), C.int(tag), C.handle(comm), C.bool(match), C.int64_t(patience))
	return outcomeOf(&out)
}

// A Completion is a request that Tester.Some found done.
type Completion struct {
	Index int
	Outcome
	Err error
}

// A Tester polls many requests at once, reusing its memory. The zero value is ready.
type Tester struct {
	indices  []C.int
	outcomes []C.struct_outcome
	done     []Completion
}

// Some polls until at least one request is done, and returns those that are.
// The result is valid until the next call.
func (t *Tester) Some(requests []Handle, patience time.Duration) ([]Completion, error) {
	n := len(requests)
	if n == 0 {
		return nil, nil
	}
	if !enter() {
		return nil, ErrFinalized
	}
	defer leave()
	t.indices = slices.Grow(t.indices[:0], n)[:n]
	t.outcomes = slices.Grow(t.outcomes[:0], n)[:n]
	var done C.int
	code := C.mr_test_some(C.int(n), (*C.handle)(unsafe.Pointer(&requests[0])),
		&t.indices[0], &t.outcomes[0], &done, C.int64_t(patience))
	if code != 0 {
		return nil, describe(code)
	}
	t.done = t.done[:0]
	for i := range int(done) {
		out, err := outcomeOf(&t.outcomes[i])
		t.done = append(t.done, Completion{int(t.indices[i]), out, err})
	}
	return t.done, nil
}
