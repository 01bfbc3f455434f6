package cpu

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
)

//go:generate go -C asm run . -pkg cpu -out ../kernel_amd64.s -stubs ../kernel_amd64.go

// A kernelSet is the kernels for one instruction set.
type kernelSet[T sparse.Float] struct {
	name          string
	block, gather layerKernel[T]
	move          moveKernel
}

// A layerKernel computes the output neurons of some panels from tile src into
// tile dst, and makes live non-zero in each lane where any of them is.
type layerKernel[T sparse.Float] func(dst, src, live []T, heads, sources []uint32, values []T, lo, hi T)

// A moveKernel copies, in every slot, word from[i] of src to word i of dst for
// each bit i that is set in to.
type moveKernel func(dst, src []uint32, from *[slotWords]uint32, to uint32)

// kernelSets lists what this processor can run, fastest first.
func kernelSets[T sparse.Float]() []kernelSet[T] {
	return append(vectorKernels[T](), kernelSet[T]{"portable", blockPortable[T], gatherPortable[T], movePortable})
}

// Kernels names the kernels that this processor can run, fastest first:
// some of "avx512", "avx2" and "portable".
func Kernels() []string {
	var names []string
	for _, set := range kernelSets[float32]() {
		names = append(names, set.name)
	}
	return names
}

func chooseKernels[T sparse.Float](name string) (kernelSet[T], error) {
	i := 0
	if name != "" {
		i = slices.Index(Kernels(), name)
	}
	if i < 0 {
		return kernelSet[T]{}, fmt.Errorf("no kernel %q on this processor, which runs %s", name, strings.Join(Kernels(), ", "))
	}
	return kernelSets[T]()[i], nil
}

func blockPortable[T sparse.Float](dst, src, live []T, heads, sources []uint32, values []T, lo, hi T) {
	layerPortable(dst, src, live, panels[T]{heads, sources, values}, lo, hi, blockPanel, 1)
}

func gatherPortable[T sparse.Float](dst, src, live []T, heads, sources []uint32, values []T, lo, hi T) {
	layerPortable(dst, src, live, panels[T]{heads, sources, values}, lo, hi, gatherPanel, gatherPanel)
}

// layerPortable runs panels of size neurons, whose steps each list perStep sources.
func layerPortable[T sparse.Float](dst, src, live []T, p panels[T], lo, hi T, size, perStep int) {
	n := lanes[T]()
	for head := range slices.Chunk(p.heads, 1+size) {
		steps := int(head[0])
		for j, out := range head[1:] {
			y, bias := dst[element[T](out):][:n], p.values[steps*size+j]
			for lane := 0; lane < n; lane += 8 {
				// Eight scalars stay in registers, where an array would not.
				var s0, s1, s2, s3, s4, s5, s6, s7 T
				for source, weight := j%perStep, j; weight < steps*size; source, weight = source+perStep, weight+size {
					x, w := (*[8]T)(src[element[T](p.sources[source])+lane:]), p.values[weight]
					s0, s1, s2, s3 = s0+w*x[0], s1+w*x[1], s2+w*x[2], s3+w*x[3]
					s4, s5, s6, s7 = s4+w*x[4], s5+w*x[5], s6+w*x[6], s7+w*x[7]
				}
				*(*[8]T)(y[lane:]) = [8]T{s0, s1, s2, s3, s4, s5, s6, s7}
			}
			for lane, sum := range y {
				if y[lane] = min(max(sum+bias, lo), hi); y[lane] != 0 {
					live[lane] = 1
				}
			}
		}
		p.sources, p.values = p.sources[steps*perStep:], p.values[(steps+1)*size:]
	}
}

func movePortable(dst, src []uint32, from *[slotWords]uint32, to uint32) {
	// A few slots at a time, so that each word after the first finds them in L1.
	const span = 64 * slotWords
	for start := 0; start < len(dst); start += span {
		end := min(start+span, len(dst))
		for rest := to; rest != 0; rest &= rest - 1 {
			word := bits.TrailingZeros32(rest)
			d, s := dst[start+word:end], src[start+int(from[word]):end]
			for i := 0; i < len(d) && i < len(s); i += slotWords {
				d[i] = s[i]
			}
		}
	}
}
