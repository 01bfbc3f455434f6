package keyed

import (
	"encoding/json"
	"fmt"
	"unsafe"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

type frameKind uint8

const (
	// Frames that move messages.
	frameEager         frameKind = iota // a whole message
	frameRequestToSend                  // rendezvous id has size bytes, which wait at the sender
	frameClearToSend                    // stream rendezvous id, up to byte size
	frameChunk                          // the next bytes of rendezvous id
	frameLoanRead                       // rendezvous id has been read in place
	frameWithdraw                       // the sender has cancelled rendezvous id
	frameCredit                         // size bytes of the budget are free again

	// Control frames. Their payload, if any, is a notice.
	frameInquire  // inquiry id asks: have you arrived at this key?
	frameAnswer   // an answer to inquiry id
	frameSpent    // this key is Spent
	frameDeclare  // a declaration of a group, to its registrar
	frameConflict // a Conflict, from the registrar
	frameAbort    // an abortNotice
	frameClosed   // the sender will make no more calls
)

// A header is this protocol's reading of a [transport.Header].
type header struct {
	kind       frameKind
	collective bool // the frame is for a collective on the key, and not for a receive
	mismatch   bool // in a handshake: the sender has seen signatures that differ
	Signature       // of the call that sent the frame
	group      uint64
	id         uint64
	size       int
}

// This compiles only if the two are the same size.
var _ [unsafe.Sizeof(transport.Header{})]byte = [unsafe.Sizeof(header{})]byte{}

// A frame is a [transport.Frame] with its header spelled out. One that has arrived
// only borrows its key and payload, so whoever keeps either must copy it.
type frame struct {
	header
	from    int // a world rank
	key     string
	payload []byte
	loan    transport.Loan
}

// An address is what messages and calls match by. A key has two, so that sends
// and receives never meet a collective.
type address struct {
	group      uint64
	key        string
	collective bool
}

func (f *frame) address() address { return address{f.group, f.key, f.collective} }

// send sends a frame to a world rank.
func (ch *Channel) send(to int, f *frame) {
	ch.links[to].Send(transport.Frame{
		Header: *(*transport.Header)(unsafe.Pointer(&f.header)),
		From:   ch.rank, Key: f.key, Payload: f.payload, Loan: f.loan, Fatal: f.kind == frameAbort,
	})
}

func (ch *Channel) sendToOthers(f *frame) {
	for rank := range ch.links {
		if rank != ch.rank {
			ch.send(rank, f)
		}
	}
}

// Deliver acts on a frame that has arrived. It never waits.
func (ch *Channel) Deliver(arrived transport.Frame) {
	f := new(frame)
	f.header = *(*header)(unsafe.Pointer(&arrived.Header))
	f.from, f.key, f.payload, f.loan = arrived.From, arrived.Key, arrived.Payload, arrived.Loan
	switch f.kind {
	case frameEager, frameRequestToSend:
		ch.onMessage(f)
	case frameClearToSend:
		ch.onClearToSend(f)
	case frameChunk:
		ch.onChunk(f)
	case frameLoanRead:
		ch.finishSending(f.id)
	case frameWithdraw:
		ch.onWithdraw(f)
	case frameCredit:
		ch.onCredit(f)
	case frameInquire:
		ch.onInquire(f)
	case frameAnswer:
		ch.onAnswer(f)
	case frameSpent:
		ch.onSpent(f)
	case frameDeclare:
		ch.onDeclare(f)
	case frameConflict:
		ch.onConflict(f)
	case frameAbort:
		ch.onAbort(f)
	case frameClosed:
		ch.onClosed(f)
	}
}

// A notice is the payload of a control frame. These are rare enough to travel as
// JSON. They are plain data, written and read by the same program, so an error in
// either direction is a bug.
type notice interface {
	answer | Spent | declaration | Conflict | abortNotice
}

func encodeNotice[N notice](n N) []byte {
	payload, err := json.Marshal(n)
	if err != nil {
		panic(fmt.Sprintf("collectives: encoding %T: %v", n, err))
	}
	return payload
}

func decodeNotice[N notice](f *frame) (n N) {
	if err := json.Unmarshal(f.payload, &n); err != nil {
		panic(fmt.Sprintf("collectives: decoding %T from rank %d: %v", n, f.from, err))
	}
	return n
}
