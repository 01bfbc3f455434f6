package cpu

import (
	"math/bits"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse"
)

// The kernels in plain Go. Only on amd64 do the kernels of the product round products before adding them.

func blockPortable[T sparse.Float](dst, src, live []T, heads, sources []uint32, values []T, lo, hi T, span int) {
	layerPortable(dst, src, live, panels[T]{heads, sources, values}, lo, hi, span, blockPanel, 1)
}

func gatherPortable[T sparse.Float](dst, src, live []T, heads, sources []uint32, values []T, lo, hi T, span int) {
	layerPortable(dst, src, live, panels[T]{heads, sources, values}, lo, hi, span, gatherPanel, gatherPanel)
}

// layerPortable runs panels of size neurons, whose steps each list perStep sources.
func layerPortable[T sparse.Float](dst, src, live []T, p panels[T], lo, hi T, span int, size, perStep int) {
	n := (span + 7) &^ 7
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
			finish(y, live, bias, lo, hi)
		}
		p.sources, p.values = p.sources[steps*perStep:], p.values[(steps+1)*size:]
	}
}

func stripPortable[T sparse.Float](dst, src, _, live []T, heads []uint32, stream []byte, lo, hi T, span int, first, last bool) {
	n, rest := (span+7)&^7, edgeSteps[T](stream)
	for head := range slices.Chunk(heads, 1+gatherPanel) {
		steps := rest[:head[0]]
		for j, out := range head[1:] {
			if out == 0 {
				break
			}
			y := dst[element[T](out):][:n]
			if first {
				clear(y)
			}
			for lane := 0; lane < n; lane += 8 {
				addEdges((*[8]T)(y[lane:]), src[lane:], steps, j)
			}
			if last {
				finish(y, live, rest[len(steps)].weights[j], lo, hi)
			}
		}
		if rest = rest[len(steps):]; last {
			rest = rest[1:]
		}
	}
}

// addEdges adds the edges of a panel's neuron j to eight lanes of its sum.
func addEdges[T sparse.Float](y *[8]T, src []T, steps []edgeStep[T], j int) {
	s0, s1, s2, s3, s4, s5, s6, s7 := y[0], y[1], y[2], y[3], y[4], y[5], y[6], y[7]
	for i := range steps {
		x, w := (*[8]T)(src[element[T](uint32(steps[i].ends[j])):]), steps[i].weights[j]
		s0, s1, s2, s3 = s0+w*x[0], s1+w*x[1], s2+w*x[2], s3+w*x[3]
		s4, s5, s6, s7 = s4+w*x[4], s5+w*x[5], s6+w*x[6], s7+w*x[7]
	}
	*y = [8]T{s0, s1, s2, s3, s4, s5, s6, s7}
}

func rowMasksPortable[T sparse.Float](sums []T, starts []uint32, records []byte, index []int32, value []T) {
	for k, source := range index {
		mask, weights := maskRecord[T](records, starts[source])
		x, next := value[k], 0
		for i, word := range mask {
			for ; word != 0; word, next = word&(word-1), next+1 {
				sums[32*i+bits.TrailingZeros32(word)] += weights[next] * x
			}
		}
	}
}

func rowListsPortable[T sparse.Float](sums []T, starts []uint32, stream []byte, index []int32, value []T) {
	sums, steps := sums[:cap(sums)], edgeSteps[T](stream)
	for k, source := range index {
		x, list := value[k], steps[starts[source]:starts[source+1]]
		for i := range list {
			for j, neuron := range &list[i].ends {
				sums[neuron] += list[i].weights[j] * x
			}
		}
	}
}

// finish turns a neuron's sums into activations, and marks the lanes where they are not zero.
func finish[T sparse.Float](y, live []T, bias, lo, hi T) {
	for lane, sum := range y {
		if y[lane] = min(max(sum+bias, lo), hi); y[lane] != 0 {
			live[lane] = 1
		}
	}
}

func stepPortable[T sparse.Float](formula int, dst, src, p, q []T, slots, span int) {
	f, reduces := arith.Func[T](arith.Formula(formula)), arith.Formula(formula).Reduces()
	for from := range slots {
		to := from
		if reduces {
			to %= arith.Partials
		}
		y := dst[to*lanes[T]():]
		for lane, x := range src[from*lanes[T]():][:span] {
			y[lane] = f(x, y[lane], p[lane], q[lane])
		}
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

func transposePortable[T sparse.Float](dst, src []T) {
	n := lanes[T]()
	for i := range n {
		for j, x := range src[i*n:][:n] {
			dst[j*n+i] = x
		}
	}
}

func screenPortable[T sparse.Float](src, limits []T) (above, notFinite uint32) {
	for slot := range slices.Chunk(src, lanes[T]()) {
		for lane, x := range slot {
			if !atMost(x, limits[lane]) {
				above |= 1 << lane
			}
			if x*0 != 0 {
				notFinite |= 1 << lane
			}
		}
	}
	return above, notFinite
}
