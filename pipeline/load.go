package pipeline

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/residual"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/fold"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// A summary is what every rank knows of a layer.
type summary struct {
	plan.Layer
	Residual  int
	KeepsZero bool
	Bias, Cap float64 // the bias is NaN if it varies by neuron
	Digest    uint64
	Kernels   []string
}

// A loader puts layers on a rank's device.
type loader[T sparse.Float] struct {
	network sparse.Network
	device  stage.Device[T]
	fold    bool
	// self has the rank's budget, and its device's footprint.
	self        plan.Rank
	planOptions plan.Options

	// held is the layers that are on the device.
	held plan.Span
	// entries[i] is what folding has made of the layers before layer i.
	entries map[int]entry
	reading time.Duration
}

// An entry is all that folding a layer needs to know of those before it.
type entry struct {
	classes   fold.Classes // of the neurons that enter it
	blockLeft int          // how many layers, from this one on, belong to a residual block that has begun
}

// load reads some layers, and puts on the device those that a ration keeps. When folding, it needs
// the entry of the first, and reads one layer more, on which the folding of the last depends.
func (ld *loader[T]) load(ctx context.Context, layers plan.Span, r *ration) ([]summary, error) {
	if layers.Empty() {
		return nil, nil
	}
	if err := put(ctx, loading, struct{}{}); err != nil {
		return nil, err
	}
	defer func() { <-loading }()
	ctx, began := layout.WithAdmission(ordered.WithLimit(ctx, r.ahead), r.admit), time.Now()
	read := layers
	if ld.fold {
		read.End = min(read.End+1, ld.network.Len())
	}
	// Layers are checked a few ahead, in parallel. Folding must go in order.
	checks := func(yield func(ordered.Job[checked]) bool) {
		number, asked := layers.First, time.Now()
		for l, err := range ld.network.Layers(ctx, read.First, read.End) {
			ld.reading += time.Since(asked)
			if err == nil && number == read.End {
				err = fmt.Errorf("the network gave too many layers when asked for layers %d to %d", read.First+1, read.End)
			}
			if err != nil {
				yield(ordered.Fail[checked](err))
				return
			}
			number++
			r.collect() // the reader's scratch
			if !yield(ld.checker(number, l)) {
				return
			}
			asked = time.Now()
		}
	}
	var summaries []summary
	var held *checked // a layer waits here until the next is known
	placeHeld := func(next *checked) error {
		if index := layers.First + len(summaries); held != nil && index < layers.End {
			l, err := ld.complete(index, held, next != nil && fold.NeedsWhole(next.layer.Layer))
			if err == nil && r.keeps(&held.Layer) {
				err = ld.device.Load(index, l)
			}
			if err != nil {
				return fmt.Errorf("layer %d: %w", index+1, err)
			}
			summaries = append(summaries, held.summary)
		}
		held = next
		return nil
	}
	given := 0
	for c, err := range ordered.RunLarge(ctx, checks) {
		if given++; err == nil {
			err = placeHeld(&c)
		}
		if err == nil && !ld.fold {
			err = placeHeld(nil)
		}
		if err != nil {
			return nil, err
		}
	}
	if given != read.End-read.First {
		return nil, fmt.Errorf("the network gave %d layers when asked for layers %d to %d", given, read.First+1, read.End)
	}
	err := placeHeld(nil)
	// Layers are read several at a time, so each is charged by its size.
	seconds, size := time.Since(began).Seconds(), 0
	for _, s := range summaries {
		size += s.Edges + s.Out
	}
	for i, s := range summaries {
		summaries[i].LoadSeconds = seconds * float64(s.Edges+s.Out) / float64(size)
	}
	return summaries, err
}

// A checked layer is valid, and analyzed unless it has yet to be folded.
type checked struct {
	layer *layout.Layer
	summary
}

// checker returns a job that checks a layer, on a goroutine of its own.
func (ld *loader[T]) checker(number int, l *sparse.Layer) ordered.Job[checked] {
	return func() (c checked, _ error) {
		if err := panics.Catch(func() (err error) { c, err = ld.check(l); return err }); err != nil {
			return c, fmt.Errorf("layer %d: %w", number, err)
		}
		return c, nil
	}
}

func (ld *loader[T]) check(l *sparse.Layer) (checked, error) {
	if l == nil {
		return checked{}, errors.New("it is nil")
	}
	l, err := layout.Fused(l)
	if err == nil {
		err = fitsPrecision[T](l)
	}
	if err != nil {
		return checked{}, err
	}
	size := plan.Layer{In: l.In, Out: l.Out, Edges: l.Edges()}
	if err := plan.CheckLayer(&size, &ld.self, ld.planOptions); err != nil {
		return checked{}, err
	}
	c := checked{&layout.Layer{Layer: l}, summary{
		Layer: size, Residual: l.Residual, KeepsZero: l.KeepsZero(),
		Bias: l.BiasAt(0), Cap: l.Cap, Digest: digest(l),
	}}
	if slices.ContainsFunc(l.Bias, func(b float64) bool { return b != c.Bias }) {
		c.Bias = math.NaN()
	}
	if !ld.fold {
		c.layer = layout.Analyze(l)
	}
	return c, nil
}

// complete returns a layer as the device takes it, and completes its summary. nextNeedsWhole
// says that the next layer must be given all of its neurons.
func (ld *loader[T]) complete(index int, c *checked, nextNeedsWhole bool) (*layout.Layer, error) {
	l := c.layer
	if ld.fold {
		in, blockLeft := ld.entries[index].classes, max(ld.entries[index].blockLeft, l.Residual)
		if len(in) > 0 && len(in) != l.In {
			return nil, chainError(l.In, len(in))
		}
		folded, out := fold.Layer(l.Layer, in, nextNeedsWhole || blockLeft == 1)
		l, ld.entries[index+1] = layout.Analyze(folded), entry{out, max(blockLeft-1, 0)}
	}
	for _, j := range l.Rest {
		c.GatherEdges += int(l.Start[j+1] - l.Start[j])
	}
	c.Neurons, c.BlockEdges, c.Kernels = l.Out, l.Edges()-c.GatherEdges, l.Kernels()
	c.Passes, c.CPUBytes = passes(l.Layer), l.CPUBytes(layout.HostCaches(), raw.Size[T]())
	return l, nil
}

// passes counts the activations that a layer's steps go over, besides its product.
func passes(l *sparse.Layer) (n int) {
	if l.LayerNorm {
		n += 3 * l.In
	}
	if len(l.Scale) > 0 {
		n += 2 * l.In
	}
	if l.Activation != sparse.ReLU {
		n += 2 * l.Out // it takes about twice as long as a plain pass
	}
	if l.Residual > 0 {
		n += l.In
	}
	if l.Softmax != 0 {
		n += 5 * l.Out
	}
	return n
}

func sizes(layers []summary) []plan.Layer {
	sizes := make([]plan.Layer, len(layers))
	for i := range layers {
		sizes[i] = layers[i].Layer
	}
	return sizes
}

// link checks that layers fit together, and marks those that a residual block joins.
func link(layers []summary) error {
	var blocks residual.Tracker
	for i := range layers {
		l := &layers[i]
		if i > 0 && l.In != layers[i-1].Out {
			return fmt.Errorf("layer %d: %w", i+1, chainError(l.In, layers[i-1].Out))
		}
		l.Joined = blocks.Inside()
		if _, err := blocks.Next(i+1, l.In, l.Out, l.Residual); err != nil {
			return err
		}
	}
	return blocks.End()
}

// nextCut returns the first place, at or after a layer, where the layers may be cut.
func nextCut(layers []summary, at int) int {
	for at < len(layers) && layers[at].Joined {
		at++
	}
	return at
}

func chainError(takes, given int) error {
	return fmt.Errorf("it takes %d neurons, but the layer before it gives %d", takes, given)
}

func fitsPrecision[T sparse.Float](l *sparse.Layer) error {
	for _, numbers := range [][]float64{l.Weight, l.Bias, l.Scale, l.Shift, {l.Slope, l.Epsilon}} {
		for _, x := range numbers {
			if T(x)*0 != 0 {
				return fmt.Errorf("%v is too large for float32: use 64-bit precision", x)
			}
		}
	}
	if l.Epsilon != 0 && T(l.Epsilon) == 0 {
		return fmt.Errorf("epsilon %v is too small for float32: use 64-bit precision", l.Epsilon)
	}
	return nil
}

// digest returns two CRCs of all that decides a fused layer's results. Checkpoints
// store what comes of it, so it must never change.
func digest(l *sparse.Layer) uint64 {
	lo, hi := l.Bounds()
	function := append(make([]float64, 0, l.Out+16), float64(l.In), float64(l.Out), lo, hi)
	for j := range l.Out {
		function = append(function, l.BiasAt(j))
	}
	// A layer with none of these steps has nothing more.
	steps := []float64{float64(l.Activation), l.Slope, 0, l.Epsilon, float64(l.Residual), float64(l.Softmax)}
	if l.LayerNorm {
		steps[2] = 1
	}
	if slices.ContainsFunc(steps, func(x float64) bool { return x != 0 }) {
		function = append(function, steps...)
	}
	function = slices.Concat(function, l.Scale, l.Shift)
	var a, b uint32
	for _, part := range [][]byte{raw.Bytes(function), raw.Bytes(l.Start), raw.Bytes(l.Source), raw.Bytes(l.Weight)} {
		a = crc32.Update(a, crc32.IEEETable, part)
		b = crc32.Update(b, crc32.MakeTable(crc32.Castagnoli), part)
	}
	return uint64(a)<<32 | uint64(b)
}
