package shm

import (
	"sync/atomic"
	"unsafe"
)

// A ring is a circular buffer that carries records from one writer to one reader.
//
// A record starts on a cache line, with a word that gives its length. The reader
// polls the place where the next record's word will be, and not a separate
// counter, so a short record costs it one cache miss. That place must read zero
// until the record is there, so before the writer publishes a record, it clears
// the word of the one after.
type ring struct {
	consumed *atomic.Int64 // the reader's position, for the writer
	data     []byte        // a power of two long
	position int           // how many bytes this end has written or read, ever
}

const (
	wordSize    = 8
	recordAlign = 64

	// A record's word is its length, shifted left by flagBits, plus one of these.
	flagWhole = 1 // it ends a message
	flagPart  = 2 // the message goes on in the next record
	flagSkip  = 4 // it pads out the end of the ring
	flagBits  = 3
)

func (r *ring) offset() int { return r.position & (len(r.data) - 1) }

func (r *ring) word() *atomic.Int64 { return (*atomic.Int64)(unsafe.Pointer(&r.data[r.offset()])) }

func (r *ring) body(n int) []byte { return r.data[r.offset()+wordSize:][:n:n] }

func footprint(n int) int { return (wordSize + n + recordAlign - 1) &^ (recordAlign - 1) }

// A Writer is the writing end of a ring. It is not safe for concurrent use.
type Writer struct {
	ring
	limit int // the position up to which the ring was last seen to be free
}

// Capacity returns the ring's size in bytes.
func (w *Writer) Capacity() int { return len(w.data) }

// MaxRecord returns the most bytes that one record holds.
func (w *Writer) MaxRecord() int { return len(w.data)/4 - wordSize }

// Reserve returns room for a record, aligned to 8 bytes. It returns nil if the
// ring is too full or the record too long. Commit must follow.
func (w *Writer) Reserve(n int) []byte {
	if n > w.MaxRecord() {
		return nil
	}
	need, padding := footprint(n), len(w.data)-w.offset()
	if need <= padding {
		padding = 0
	}
	if end := w.position + padding + need + wordSize; end > w.limit {
		if w.limit = int(w.consumed.Load()) + len(w.data); end > w.limit {
			return nil
		}
	}
	if padding > 0 {
		w.publish(padding-wordSize, flagSkip)
	}
	return w.body(n)
}

// Commit publishes the n bytes that were reserved. Unless they are the last of
// their message, the reader joins them to the next record.
func (w *Writer) Commit(n int, last bool) {
	if last {
		w.publish(n, flagWhole)
	} else {
		w.publish(n, flagPart)
	}
}

func (w *Writer) publish(n, flag int) {
	word := w.word()
	w.position += footprint(n)
	*(*int64)(unsafe.Pointer(w.word())) = 0 // ordered by the store below
	word.Store(int64(n<<flagBits | flag))
}

// A Reader is the reading end of a ring. It is not safe for concurrent use.
type Reader struct {
	ring
	parts []byte // of a message that is not yet whole
}

// Drain passes on at least the messages that were written before it began, and
// reports whether it read anything. A message is valid until deliver returns.
func (r *Reader) Drain(deliver func(message []byte)) bool {
	start := r.position
	for r.position < start+len(r.data) {
		word := int(r.word().Load())
		if word == 0 {
			break
		}
		body := r.body(word >> flagBits)
		switch {
		case word&flagSkip != 0:
		case word&flagPart != 0:
			r.parts = append(r.parts, body...)
		case r.parts != nil:
			deliver(append(r.parts, body...))
			r.parts = nil
		default:
			deliver(body)
		}
		r.position += footprint(len(body))
		r.consumed.Store(int64(r.position))
	}
	return r.position != start
}
