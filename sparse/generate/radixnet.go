package generate

import (
	"cmp"
	"fmt"
	"iter"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/mathext/prng"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/internal/challenge"
)

// radix is how many neurons of a RadiX-Net layer share their sources.
const radix = fanIn / 2

// RadixNet returns the challenge's network of a width, which must be a power
// of two from 32 up, with the challenge's bias and cap.
//
// At 1024 neurons, the first 120 layers are those of the official files, byte
// for byte. Wider and deeper networks follow the same rule and give the
// official category counts, but have not been compared with official files.
func RadixNet(neurons, layers int) (*Network, error) {
	if err := checkSize(neurons, layers); err != nil {
		return nil, err
	}
	if neurons < fanIn || bits.OnesCount(uint(neurons)) != 1 {
		return nil, fmt.Errorf("a RadiX-Net needs a power of two from %d up, not %d neurons", fanIn, neurons)
	}

	// The layers form butterflies, each of which permutes its sources anew.
	depth := bits.Len(uint(neurons/radix)) - 1
	jobs := func(first, end int) iter.Seq[ordered.Job[*sparse.Layer]] {
		return func(yield func(ordered.Job[*sparse.Layer]) bool) {
			start, weight := evenStarts(neurons, fanIn), slices.Repeat([]float64{1.0 / radix}, neurons*fanIn)
			next := permutations(neurons, first/depth)
			var p []int32
			for l := first; l < end; l++ {
				if l == first || l%depth == 0 {
					p = next()
				}
				p, stride := p, 1<<(l%depth)
				if !yield(func() (*sparse.Layer, error) {
					return &sparse.Layer{In: neurons, Out: neurons, Start: start, Source: butterfly(p, stride), Weight: weight}, nil
				}) {
					return
				}
			}
		}
	}
	return &Network{Bias: challenge.Bias(neurons), Cap: challenge.Cap, neurons: neurons, layers: layers, jobs: jobs}, nil
}

// butterfly returns the sources of a layer in which, with m = len(p)/radix,
// neuron j reads p[c + m·t] for every t, and for c = j and j + stride modulo m.
func butterfly(p []int32, stride int) []int32 {
	m := len(p) / radix
	source := make([]int32, m*fanIn)
	for j := range m {
		column := source[j*fanIn : (j+1)*fanIn]
		for t := range radix {
			column[2*t], column[2*t+1] = p[j+m*t], p[(j+stride)%m+m*t]
		}
		slices.Sort(column)
	}
	return slices.Repeat(source, radix)
}

// permutations returns a function that gives the permutation of each butterfly
// in turn, from the one numbered first. That of butterfly 0 is the identity.
// Each later one sorts n doubles from one Mersenne Twister with its default seed.
func permutations(n, first int) func() []int32 {
	twister := prng.NewMT19937()
	twister.Seed(5489)
	for range 2 * n * (first - 1) {
		twister.Uint32()
	}
	identity := first == 0
	return func() []int32 {
		p := make([]int32, n)
		for i := range p {
			p[i] = int32(i)
		}
		if identity {
			identity = false
			return p
		}
		// The 53 bits of each double, which sort as the doubles do.
		keys := make([]uint64, n)
		for i := range keys {
			keys[i] = uint64(twister.Uint32()>>5)<<26 | uint64(twister.Uint32()>>6)
		}
		slices.SortFunc(p, func(a, b int32) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), cmp.Compare(a, b)) })
		return p
	}
}
