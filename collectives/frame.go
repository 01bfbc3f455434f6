package collectives

import "unsafe"

// A frame is the unit that links carry. Frames between two ranks arrive in the
// order in which they were sent. A frame borrows its key and payload, so
// whoever keeps either must copy it.
type frame struct {
	header
	from    int // a rank of the world
	key     string
	payload []byte
	loan    *directLoan // of an offer within one process
}

type frameKind uint8

const (
	// Frames that carry messages.
	frameData     frameKind = iota // a whole message
	frameOffer                     // message id has size bytes, and waits at its sender
	frameAsk                       // stream offer id up to byte size
	frameChunk                     // the next bytes of offer id
	frameTaken                     // offer id has been read in place
	frameWithdraw                  // offer id is void
	frameCredit                    // size bytes of budget are free again

	// Frames whose payload, if any, is JSON.
	frameInquire  // inquiry id: have you arrived at this key?
	frameAnswer   // an answer to inquiry id
	frameSpent    // a spentNotice
	frameDeclare  // a declaration of a group, to its registrar
	frameConflict // a GroupError, from the registrar
	frameAbort    // an abortNotice
	frameLeave    // the sender will make no more calls
)

// A header travels as its own bytes: every rank is little-endian and 64-bit.
type header struct {
	kind       frameKind
	collective bool // the key's collective lane, and not its point-to-point lane
	discord    bool // in an opening: some ranks' signatures differ
	lent       bool // in an offer: the receiver reads the payload in place
	keyLen     uint16
	slot       uint16 // of a loan between processes
	signature
	group uint64
	id    uint64
	size  int
	where uintptr // of a loan between processes: the payload's address
}

const (
	headerSize = int(unsafe.Sizeof(header{}))
	maxKeyLen  = 1024
	maxPrefix  = headerSize + maxKeyLen
)

// An address is what messages match by.
type address struct {
	group      uint64
	key        string
	collective bool
}

func (f *frame) address() address { return address{f.group, f.key, f.collective} }

// prefixSize returns the encoded bytes before the payload, which is aligned for
// any number.
func (f *frame) prefixSize() int { return headerSize + (len(f.key)+7)&^7 }

// encodePrefix writes the header and key into b, which is 8-byte aligned.
func (f *frame) encodePrefix(b []byte) {
	f.keyLen = uint16(len(f.key))
	copy(b[headerSize:], f.key)
	*(*header)(unsafe.Pointer(&b[0])) = f.header
}

// encode returns the whole frame in a pooled buffer.
func (f *frame) encode() *buffer {
	prefix := f.prefixSize()
	b := getBuffer(prefix + len(f.payload))
	f.encodePrefix(b.bytes)
	copy(b.bytes[prefix:], f.payload)
	return b
}

// decodeFrame returns a frame that borrows from b.
func decodeFrame(from int, b []byte) frame {
	f := frame{header: *(*header)(unsafe.Pointer(&b[0])), from: from}
	key := b[headerSize:][:f.keyLen]
	f.key = unsafe.String(unsafe.SliceData(key), len(key))
	f.payload = b[f.prefixSize():]
	return f
}
