// Package number decodes the element types of NumPy and safetensors arrays.
package number

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// A Kind is a family of element types, named by NumPy's letter if it has one.
type Kind byte

// The kinds.
const (
	Bool  Kind = 'b'
	Int   Kind = 'i'
	Uint  Kind = 'u'
	Float Kind = 'f'
	Brain Kind = 'B' // bfloat16: the upper half of a float32
)

// A Type is an element type.
type Type struct {
	Kind      Kind
	Size      int // in bytes
	BigEndian bool
}

// Float32 is the type of most weights.
var Float32 = Type{Kind: Float, Size: 4}

var decoders = map[Type]func(dst []float64, src []byte){
	{Kind: Bool, Size: 1}:  each(func(x uint8) float64 { return float64(min(x, 1)) }),
	{Kind: Int, Size: 1}:   convert[int8],
	{Kind: Int, Size: 2}:   convert[int16],
	{Kind: Int, Size: 4}:   convert[int32],
	{Kind: Int, Size: 8}:   convert[int64],
	{Kind: Uint, Size: 1}:  convert[uint8],
	{Kind: Uint, Size: 2}:  convert[uint16],
	{Kind: Uint, Size: 4}:  convert[uint32],
	{Kind: Uint, Size: 8}:  convert[uint64],
	{Kind: Float, Size: 2}: each(Half),
	{Kind: Float, Size: 4}: convert[float32],
	{Kind: Float, Size: 8}: convert[float64],
	{Kind: Brain, Size: 2}: each(func(x uint16) float64 { return float64(math.Float32frombits(uint32(x) << 16)) }),
}

// Known reports whether the type can be decoded.
func (t Type) Known() bool { return decoders[Type{Kind: t.Kind, Size: t.Size}] != nil }

// Decode fills dst from the start of src, which need not be aligned.
func (t Type) Decode(dst []float64, src []byte) {
	decode := decoders[Type{Kind: t.Kind, Size: t.Size}]
	aligned := raw.Bytes(make([]uint64, min(len(dst), 1024)))
	for part := range slices.Chunk(dst, 1024) {
		n := copy(aligned, src[:len(part)*t.Size])
		if t.BigEndian {
			for element := range slices.Chunk(aligned[:n], t.Size) {
				slices.Reverse(element)
			}
		}
		decode(part, aligned[:n])
		src = src[n:]
	}
}

func convert[E int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64](dst []float64, src []byte) {
	for i, x := range raw.Slice[E](src) {
		dst[i] = float64(x)
	}
}

func each[E raw.Number](value func(E) float64) func([]float64, []byte) {
	return func(dst []float64, src []byte) {
		for i, x := range raw.Slice[E](src) {
			dst[i] = value(x)
		}
	}
}

// Half returns the value of an IEEE 754 binary16.
func Half(bits uint16) float64 {
	// In a float32's fields, the bits give a number 2^112 times too small,
	// subnormal or not, unless they are an infinity or NaN.
	const exponent = 0x7c00
	wide := uint32(bits&0x8000)<<16 | uint32(bits&0x7fff)<<13
	if bits&exponent == exponent {
		wide |= 0xff << 23
	}
	return float64(math.Float32frombits(wide)) * 0x1p112
}
