package mpi

// How a value travels together with its type.

import (
	"encoding/binary"
	"reflect"

	"github.com/millrace-hpc/millrace/internal/gobs"
)

// A parcel is one value, ready to travel.
type parcel struct {
	of    gobs.Type
	form  form
	bytes []byte
	err   error // why the form is formUnfit, on the rank that has the value
}

// A form says what a parcel's bytes are. Its values seldom end a message of plain numbers.
type form byte

const (
	formMemory  form = 0xa5 + iota // an element, as it lies in memory
	formEncoded                    // by gob
	formUnfit                      // nothing, since the value could not be encoded
)

func parcelOf[T any](value T) parcel {
	if b := bufferOf([]T{value}); !b.bad {
		return parcel{of: gobs.TypeOf[T](), form: formMemory, bytes: append(make([]byte, 0, b.unit+trailerBytes), b.bytes...)}
	}
	encoded, err := gobs.Encode(value)
	if err != nil {
		return parcel{form: formUnfit, err: refuse("", ErrType, "%v", err)}
	}
	return parcel{of: gobs.TypeOf[T](), form: formEncoded, bytes: encoded}
}

func valueIn[T any](p parcel, sender int) (T, error) {
	one := make([]T, 1)
	switch b := bufferOf(one); {
	case p.of != gobs.TypeOf[T](), p.form == formMemory && b.bad: // a pointer has the Type of its element
		return one[0], errOtherType[T](sender, p.of)
	case p.form == formMemory:
		copy(b.bytes, p.bytes)
		return one[0], nil
	}
	value, err := gobs.Decode[T](p.bytes)
	if err != nil {
		return value, refuse("", ErrType, "the value of rank %d: %v", sender, err)
	}
	return value, nil
}

func nameOf[T any]() string { return reflect.TypeFor[T]().String() }

func errOtherType[T any](sender int, sent gobs.Type) error {
	return refuse("", ErrType, "the value of rank %d has type %v, but this call takes %s", sender, sent, nameOf[T]())
}

// A message of SendValue ends with the type and the form. The odd length makes
// it an error to receive the message as plain numbers of more than a byte.
const trailerBytes = 8 + 1

func (p parcel) message() []byte {
	return append(binary.LittleEndian.AppendUint64(p.bytes, uint64(p.of)), byte(p.form))
}

// parcelIn reports false for a message that is not one of SendValue's.
func parcelIn(message []byte) (p parcel, ok bool) {
	size := len(message) - trailerBytes
	if size < 0 {
		return p, false
	}
	p = parcel{of: gobs.Type(binary.LittleEndian.Uint64(message[size:])), form: form(message[size+8]), bytes: message[:size]}
	return p, p.form == formMemory || p.form == formEncoded
}

// An envelope is the first step of a collective on values, and for short ones the only
// step. It is as long whatever the type, so ranks that name different types still meet.
type envelope struct {
	of    gobs.Type
	size  int // of the value, in bytes
	form  form
	more  bool // some value of the same scatter is too long for its envelope
	short [30]byte
}

func (p parcel) envelope() envelope {
	e := envelope{of: p.of, size: len(p.bytes), form: p.form}
	copy(e.short[:], p.bytes)
	return e
}

func (e *envelope) holdsValue() bool { return e.size <= len(e.short) }

// blocks returns how many must follow the envelope.
func (e *envelope) blocks() int {
	if e.holdsValue() {
		return 0
	}
	return (e.size + blockBytes - 1) / blockBytes
}

// open returns the parcel, whose bytes begin those that followed unless the envelope holds them.
func (e *envelope) open(followed []byte) parcel {
	if e.holdsValue() {
		followed = e.short[:]
	}
	return parcel{of: e.of, form: e.form, bytes: followed[:e.size]}
}

func (e *envelope) failure(sender int) error {
	if e.form == formUnfit {
		return refuse("", ErrType, "rank %d could not encode its value", sender)
	}
	return nil
}
