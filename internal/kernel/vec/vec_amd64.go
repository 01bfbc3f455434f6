// The race detector can't see what assembly touches, so it gets the portable code.

//go:build !race

package vec

import (
	"reflect"

	"golang.org/x/sys/cpu"
)

// stride is the bytes that an assembly loop takes at a time.
const stride = 128

// Each kernel is dst[i] = dst[i] op src[i], over a multiple of stride bytes.

//go:noescape
func addFloat32(dst, src []byte)

//go:noescape
func addFloat64(dst, src []byte)

//go:noescape
func addInt32(dst, src []byte)

//go:noescape
func addInt64(dst, src []byte)

//go:noescape
func mulFloat32(dst, src []byte)

//go:noescape
func mulFloat64(dst, src []byte)

//go:noescape
func moveString(dst, src []byte)

// Copy copies src to dst, which is as long and doesn't overlap it. It uses a
// string move, which overwrites whole cache lines without fetching them first;
// that beats copy when they are cold or on another core.
func Copy(dst, src []byte) {
	if len(src) < 4096 {
		copy(dst, src)
	} else {
		moveString(dst[:len(src)], src)
	}
}

// accelerated puts AVX2 under the common operations. They are bound by memory,
// so wider vectors would gain nothing.
func accelerated(t opsByKind) opsByKind {
	if !cpu.X86.HasAVX2 {
		return t
	}
	use := func(kernel Func, slots ...*Func) {
		for _, slot := range slots {
			tail := *slot
			*slot = func(dst, src []byte) {
				n := len(dst) &^ (stride - 1)
				if n > 0 {
					kernel(dst[:n], src[:n])
				}
				tail(dst[n:], src[n:])
			}
		}
	}
	use(addFloat32, &t[reflect.Float32].Sum, &t[reflect.Complex64].Sum)
	use(addFloat64, &t[reflect.Float64].Sum, &t[reflect.Complex128].Sum)
	use(addInt32, &t[reflect.Int32].Sum, &t[reflect.Uint32].Sum)
	use(addInt64, &t[reflect.Int64].Sum, &t[reflect.Uint64].Sum, &t[reflect.Int].Sum, &t[reflect.Uint].Sum)
	use(mulFloat32, &t[reflect.Float32].Product)
	use(mulFloat64, &t[reflect.Float64].Product)
	return t
}
