package transport

import "unsafe"

// A Frame is the unit that a link carries.
type Frame struct {
	Header  Header
	From    int    // the sender's rank
	Key     string // at most MaxKey bytes
	Payload []byte // arrives aligned for any number, if it was sent so
	Loan    Loan   // from this link's Lend; a frame with a loan has no payload
	// Stream, unless zero, is the stream whose chunks are likely to follow. It
	// saves a [Streamer] a message, and means nothing to a Receiver.
	Stream uint64
	// Urgent marks a frame that the other rank must pass on, and so should see at
	// once even if it waits for nothing. The mark doesn't travel.
	Urgent bool
	// Fatal marks a frame that ends the channel, and so makes sense whatever was
	// lost before it. It is sent even after a failure. The mark doesn't travel.
	Fatal bool
	// Closing marks a frame with only a header, by which ranks agree to close. It is sent and delivered even
	// after a failure or [Poller.EndSending], and no [Poller.Balance] counts it. The mark doesn't travel.
	Closing bool
}

// A Header belongs to the protocol above. A link only copies it.
type Header [7]uint64

// MaxKey is the most bytes that a frame's key may have.
const MaxKey = 1024

// An envelope begins an encoded frame. The key follows, padded to a multiple of
// 8 bytes, and then the payload. It travels as its own bytes, since every rank is
// little-endian and 64-bit.
type envelope struct {
	header Header
	stream uint64
	keyLen uint16
	loan   bool // the payload describes a loan
}

const envelopeSize = int(unsafe.Sizeof(envelope{}))

func payloadOffset(keyLen int) int { return envelopeSize + (keyLen+7)&^7 }

func (f *Frame) encodedSize() int { return payloadOffset(len(f.Key)) + len(f.Payload) }

// encodeTo fills b, which is 8-byte aligned and has the frame's encoded size.
//
// It goes from back to front. In a ring, the reader is polling the first cache
// line, and would take it away again after each early write.
func (f *Frame) encodeTo(b []byte) {
	copy(b[payloadOffset(len(f.Key)):], f.Payload)
	copy(b[envelopeSize:], f.Key)
	e := (*envelope)(unsafe.Pointer(&b[0]))
	e.header, e.stream, e.keyLen, e.loan = f.Header, f.Stream, uint16(len(f.Key)), f.Loan != nil
}

// encode returns the frame in a pooled buffer.
func (f *Frame) encode() *Buffer {
	b := GetBuffer(f.encodedSize())
	f.encodeTo(b.Bytes)
	return b
}

// decode makes f the frame that b holds, with its key and payload still in b. It
// reports whether the payload describes a loan.
func (f *Frame) decode(b []byte) (loan bool) {
	e := (*envelope)(unsafe.Pointer(&b[0]))
	key := b[envelopeSize:][:e.keyLen]
	f.Header, f.Key, f.Payload = e.header, unsafe.String(unsafe.SliceData(key), len(key)), b[payloadOffset(len(key)):]
	f.Stream = e.stream
	return e.loan
}
