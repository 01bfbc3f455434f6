package program

import (
	"hash/crc32"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Digest returns two CRCs of all that decides a layer's results. Checkpoints
// store what comes of it, so a layer's digest must never change.
func Digest(l *Layer[*Matrix]) uint64 {
	if l.Graph {
		return graphDigest(l)
	}
	before, product, after := l.Split()
	m := product.Weights
	numbers := append(make([]float64, 0, m.Out+16), float64(m.In), float64(m.Out), product.Lo, l.limit())
	for j := range m.Out {
		numbers = append(numbers, m.BiasAt(j))
	}

	// Each other operation has its own places in a list, which is left out if they are all zero.
	const formula, parameter, normalizes, epsilon, residual, softmax = 0, 1, 2, 3, 4, 5
	others := []float64{residual: float64(l.Residual), softmax: 0}
	var scaling []float64
	for _, op := range slices.Concat(before, after) {
		switch op.Kind {
		case Product:
			scaling = slices.Concat(op.Weights.Weight, op.Weights.Bias)
		case Map:
			others[formula], others[parameter] = float64(op.Formula), op.P
		case Normalize:
			others[normalizes], others[epsilon] = 1, op.P
		case Softmax:
			others[softmax] = map[arith.Formula]float64{arith.Softmax: 1, arith.LogSoftmax: 2}[op.Formula]
		}
	}
	if slices.ContainsFunc(others, func(x float64) bool { return x != 0 }) {
		numbers = append(numbers, others...)
	}
	numbers = append(numbers, scaling...)

	return checksums(raw.Bytes(numbers), raw.Bytes(m.Start), raw.Bytes(m.Source), raw.Bytes(m.Weight))
}

func graphDigest(l *Layer[*Matrix]) uint64 {
	var parts [][]byte
	for _, op := range l.Ops {
		numbers := []float64{
			float64(op.Kind), float64(op.Src), float64(op.Dst), float64(op.Index), float64(op.In), float64(op.Out),
			float64(op.Groups), op.Lo, op.Hi, float64(op.Formula), op.P + 0, op.Q, // Files store -0 as 0.
		}
		if m := op.Weights; m != nil {
			for j := range m.Out {
				numbers = append(numbers, m.BiasAt(j))
			}
			parts = append(parts, raw.Bytes(m.Start), raw.Bytes(m.Source), raw.Bytes(m.Weight))
		}
		parts = append(parts, raw.Bytes(numbers))
	}
	return checksums(parts...)
}

func checksums(parts ...[]byte) uint64 {
	var a, b uint32
	for _, part := range parts {
		a = crc32.Update(a, crc32.IEEETable, part)
		b = crc32.Update(b, crc32.MakeTable(crc32.Castagnoli), part)
	}
	return uint64(a)<<32 | uint64(b)
}
