// Package raw views slices of numbers as bytes and back, without copying.
// It also takes other types that hold no pointers, which the caller must have checked.
// Millrace runs only on little-endian machines, so the bytes are little-endian.
package raw

import "unsafe"

// Number is any fixed-size number.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Size returns the bytes in one T.
func Size[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Bytes returns the memory of s.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*Size[T]())
}

// Slice returns the whole elements that b holds. b must be aligned for T.
func Slice[T any](b []byte) []T {
	if len(b) < Size[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Size[T]())
}
