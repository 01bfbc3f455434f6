package libmpi

// #include "shim.h"
import "C"

import (
	"encoding/binary"
	"unsafe"
)

// A Field is a run of elements within a struct.
type Field struct {
	Offset, Count int // the offset is in bytes
	Of            Element
}

// Struct makes the datatype of a struct that takes some bytes in an array. What
// lies outside its fields is padding. The datatype lasts until shutdown.
func Struct(fields []Field, bytes int) (Element, error) {
	padding := bytes
	counts, offsets := make([]C.int, len(fields)), make([]C.int64_t, len(fields))
	types := make([]Handle, len(fields))
	for i, f := range fields {
		counts[i], offsets[i], types[i] = C.int(f.Count), C.int64_t(f.Offset), f.Of.Type
		padding -= f.Count * (f.Of.Bytes - f.Of.Padding)
	}
	made, err := newType(func(made *C.handle) C.int {
		var tight C.handle
		if code := C.mr_Type_create_struct(C.int(len(fields)), &counts[0], &offsets[0], unsafe.Pointer(&handleArray(types)[0]), &tight); code != 0 {
			return code
		}
		defer C.mr_Type_free(&tight)
		return C.mr_Type_create_resized(tight, 0, C.int64_t(bytes), made)
	})
	return Element{Type: made, Bytes: bytes, Padding: padding}, err
}

// handleArray returns handles as an array of the ABI's own, which may be narrower.
func handleArray(handles []Handle) (array []byte) {
	for i, h := range handles {
		array = binary.LittleEndian.AppendUint64(array, uint64(h))[:(i+1)*handleBytes]
	}
	return array
}

// InMemory returns the bytes of a buffer that a message of some bytes fills.
// MPI counts no padding in the length of a message.
func (e Element) InMemory(message int) int {
	if e.Padding == 0 {
		return message
	}
	return message + message/(e.Bytes-e.Padding)*e.Padding
}
