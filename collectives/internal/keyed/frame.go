package keyed

import (
	"encoding/json"
	"fmt"
	"unsafe"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

type frameKind uint8

const (
	// Frames that move messages. In these comments, id and size are fields of the header.
	frameEager          frameKind = iota // a whole message
	frameEarly                           // rendezvous id has size bytes, and its stream follows with no clear-to-send
	frameRequestToSend                   // rendezvous id has size bytes, which wait at the sender
	frameClearToSend                     // send the stream of rendezvous id, up to byte size
	frameRestart                         // the same, but from the first byte again
	frameRestarted                       // the reply to frameRestart: the next chunk is the first
	frameSpoiled                         // the sender has restarted the stream itself, since its chunks may be damaged
	frameChunk                           // the next bytes of rendezvous id
	frameStreamEnd                       // all chunks of rendezvous id have been sent, and were good
	frameReceived                        // a call has the whole of rendezvous id
	frameWithdraw                        // the sender has cancelled rendezvous id
	frameWithdrawn                       // acknowledges one frameWithdraw
	frameCredit                          // carries only the credit in its header
	frameRefused                         // there is no room for the request to send rendezvous id
	frameWanted                          // a call now waits at this key, so repeat a request that was refused
	frameRefusalSettled                  // one refused request has been repeated or cancelled

	// Control frames. Their payload, if any, is a notice.
	frameDeclare  // a declaration of a group, to its registrar
	frameConflict // a Conflict, from the registrar
	frameWatch    // send frameClosed when you close
	frameClosed   // the sender has closed, and will make no more calls
	frameWaveUp   // size is the sum over the sender and the ranks below it; see wave.go
	frameWaveDown // size is the sum over all ranks

	// Control frames that their receiver passes on.
	frameCensus // a tally; id is the census's number, and size the round
	frameSpent  // a spentNotice for this key
	frameAbort  // an abortNotice for this group
)

// A header is what this protocol keeps in a [transport.Header].
type header struct {
	kind       frameKind
	collective bool   // the frame is for a collective on the key, and not for a receive
	mismatch   bool   // in a handshake: the sender has seen signatures that differ
	credit     uint32 // this many bytes of the budget are free again
	Signature         // of the call that sent the frame
	group      uint64
	id         uint64
	size       int
}

// This compiles only if the two are the same size.
var _ [unsafe.Sizeof(transport.Header{})]byte = [unsafe.Sizeof(header{})]byte{}

// A frame is a [transport.Frame] with its header spelled out. In one that has arrived, the
// key and payload are the link's memory, so whoever keeps either must copy it.
type frame struct {
	header
	from    *peer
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

func (at address) frame(kind frameKind) *frame {
	return &frame{header: header{kind: kind, collective: at.collective, group: at.group}, key: at.key}
}

// send sends a frame, with any credit that is due.
func (ch *Channel) send(to *peer, f *frame) {
	f.credit = ch.takeCredit(to)
	var stream uint64
	if f.kind == frameEarly || f.kind == frameRequestToSend {
		stream = f.id
	}
	to.link.Send(transport.Frame{
		Header: *(*transport.Header)(unsafe.Pointer(&f.header)),
		From:   ch.rank, Key: f.key, Payload: f.payload, Loan: f.loan, Stream: stream,
		Urgent: f.kind >= frameCensus, Fatal: f.kind == frameAbort && f.group == worldID,
		Closing: f.kind == frameWaveUp || f.kind == frameWaveDown,
	})
}

// Deliver acts on a frame that has arrived. It never waits.
func (ch *Channel) Deliver(arrived transport.Frame) {
	f := new(frame)
	f.header = *(*header)(unsafe.Pointer(&arrived.Header))
	f.from, f.key, f.payload, f.loan = ch.peer(arrived.From), arrived.Key, arrived.Payload, arrived.Loan
	if f.credit > 0 {
		f.from.used.Add(-int64(f.credit))
	}
	switch f.kind {
	case frameEager, frameEarly, frameRequestToSend:
		ch.onMessage(f)
	case frameClearToSend, frameRestart:
		ch.stream(f.id, f.size, f.kind == frameRestart)
	case frameRestarted, frameSpoiled:
		ch.onRestarted(f)
	case frameChunk:
		ch.onChunk(f.from.rank, f.id, f.payload, nil)
	case frameStreamEnd:
		ch.onStreamEnd(f)
	case frameReceived:
		ch.finishSending(f.id)
	case frameWithdraw:
		ch.onWithdraw(f)
	case frameWithdrawn:
		ch.onWithdrawn(f)
	case frameCredit:
	case frameRefused:
		ch.onRefused(f)
	case frameWanted:
		ch.onWanted(f)
	case frameRefusalSettled:
		ch.onRefusalSettled(f)
	case frameDeclare:
		ch.onDeclare(f)
	case frameConflict:
		ch.onConflict(f)
	case frameWatch:
		ch.onWatch(f)
	case frameClosed:
		ch.onClosed(f)
	case frameWaveUp:
		ch.joinWave(f.size)
	case frameWaveDown:
		ch.endWave(f.size)
	case frameCensus:
		ch.onCensus(f)
	case frameSpent:
		ch.onSpent(f)
	case frameAbort:
		ch.onAbort(f)
	}
}

// A notice is the payload of a control frame. These are rare enough to travel as
// JSON. They are plain data, written and read by the same program, so an error in
// either direction is a bug.
type notice interface {
	tally | spentNotice | declaration | Conflict | abortNotice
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
		panic(fmt.Sprintf("collectives: decoding %T from rank %d: %v", n, f.from.rank, err))
	}
	return n
}
