package program

import (
	"fmt"
	"iter"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// A Block is the operations of layers First up to End: a residual block, or one layer outside any.
type Block[W any] struct {
	First, End int
	Ops        []Op[W]
}

// Last returns the operation that writes the block's result.
func (b *Block[W]) Last() *Op[W] { return &b.Ops[len(b.Ops)-1] }

// Blocks joins layers into blocks, and holds only one block's at a time. The first layer has the
// index first in its network. It stops after an error, which it gives for layers that don't fit together.
func Blocks[W any](first int, layers iter.Seq2[*Layer[W], error]) iter.Seq2[Block[W], error] {
	return func(yield func(Block[W], error) bool) {
		chain := Chain{Next: first}
		var members []*Layer[W]
		for l, err := range layers {
			if err == nil {
				_, err = chain.Add(l.Shape)
			}
			if err != nil {
				yield(Block[W]{}, err)
				return
			}
			if members = append(members, l); chain.Inside() {
				continue
			}
			if !yield(Block[W]{chain.Next - len(members), chain.Next, join(members)}, nil) {
				return
			}
			clear(members)
			members = members[:0]
		}
		if err := chain.End(); err != nil {
			yield(Block[W]{}, err)
		}
	}
}

// Loaded is [Blocks] for layers first up to end of a device. held returns nil for one that it lacks.
func Loaded[W any](first, end int, held func(index int) *Layer[W]) iter.Seq2[Block[W], error] {
	return Blocks(first, func(yield func(*Layer[W], error) bool) {
		for i := first; i < end; i++ {
			l := held(i)
			if l == nil {
				yield(nil, fmt.Errorf("layer %d is not loaded", i+1))
				return
			}
			if !yield(l, nil) {
				return
			}
		}
	})
}

// join returns the operations of one block's layers.
func join[W any](layers []*Layer[W]) (ops []Op[W]) {
	if layers[0].Residual == 0 {
		return layers[0].Ops
	}
	for place, l := range layers {
		for _, op := range l.Ops {
			op.Layer = place
			ops = append(ops, op)
		}
	}
	const entered Buffer = 0
	last := len(layers) - 1
	sum := Op[W]{Kind: Map, Formula: arith.Add, Layer: last, In: layers[last].Out, Out: layers[last].Out}
	sum.Src, sum.Dst = entered, assignBuffers(ops, entered, entered)
	at := len(ops)
	if ops[at-1].Kind == Softmax { // which is of the sum
		at--
	}
	return slices.Insert(ops, at, sum)
}
