// Package raw views slices of numbers as bytes and back, without copying.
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
func Size[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// Bytes returns the memory of s.
func Bytes[T Number](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*Size[T]())
}

// Slice returns the whole numbers that b holds. b must be aligned for T.
func Slice[T Number](b []byte) []T {
	if len(b) < Size[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Size[T]())
}
