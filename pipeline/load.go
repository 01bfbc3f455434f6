package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/internal/layout"
	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/fold"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// A summary is what every rank knows of a layer.
type summary struct {
	plan.Layer
	Edges     int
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

	// classes[i] is how the neurons that enter layer i were folded.
	classes map[int]fold.Classes
	reading time.Duration
}

// load reads some layers onto the device. When folding, it needs the classes
// that enter the first.
func (ld *loader[T]) load(ctx context.Context, layers plan.Span) ([]summary, error) {
	if layers.Empty() {
		return nil, nil
	}
	// Layers are checked a few ahead, in parallel. Folding must go in order.
	checks := func(yield func(ordered.Job[checked]) bool) {
		number, asked := layers.First, time.Now()
		for l, err := range ld.network.Layers(ctx, layers.First, layers.End) {
			ld.reading += time.Since(asked)
			if err == nil && number == layers.End {
				err = fmt.Errorf("the network gave too many layers when asked for layers %d to %d", layers.First+1, layers.End)
			}
			if err != nil {
				yield(ordered.Fail[checked](err))
				return
			}
			number++
			if !yield(ld.checker(number, l)) {
				return
			}
			asked = time.Now()
		}
	}
	var summaries []summary
	for c, err := range ordered.Run(ctx, checks) {
		if err != nil {
			return nil, err
		}
		index := layers.First + len(summaries)
		if err := ld.place(index, &c); err != nil {
			return nil, fmt.Errorf("layer %d: %w", index+1, err)
		}
		summaries = append(summaries, c.summary)
	}
	if len(summaries) != layers.End-layers.First {
		return nil, fmt.Errorf("the network gave %d layers when asked for layers %d to %d", len(summaries), layers.First+1, layers.End)
	}
	return summaries, nil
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
	if err := cmp.Or(l.Validate(), fitsPrecision[T](l), stage.CheckLayer(&layout.Layer{Layer: l})); err != nil {
		return checked{}, err
	}
	c := checked{&layout.Layer{Layer: l}, summary{
		Layer: plan.Layer{In: l.In, Out: l.Out}, Edges: l.Edges(), KeepsZero: l.KeepsZero(),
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

// place puts a layer on the device, and completes its summary.
func (ld *loader[T]) place(index int, c *checked) error {
	l := c.layer
	if ld.fold {
		in := ld.classes[index]
		if len(in) > 0 && len(in) != l.In {
			return chainError(l.In, len(in))
		}
		folded, out := fold.Layer(l.Layer, in)
		l, ld.classes[index+1] = layout.Analyze(folded), out
	}
	for _, j := range l.Rest {
		c.GatherEdges += int(l.Start[j+1] - l.Start[j])
	}
	c.Neurons, c.BlockEdges, c.Kernels = l.Out, l.Edges()-c.GatherEdges, l.Kernels()
	return ld.device.Load(index, l)
}

// reload loads layers that another rank has summarized, and checks that they
// are the same here.
func (ld *loader[T]) reload(ctx context.Context, layers plan.Span, known []summary) error {
	summaries, err := ld.load(ctx, layers)
	for i, s := range summaries {
		if index := layers.First + i; s.Digest != known[index].Digest {
			return fmt.Errorf("layer %d differs from another rank's: all ranks must be given the same network", index+1)
		}
	}
	return err
}

func checkChain(layers []summary) error {
	for i := 1; i < len(layers); i++ {
		if layers[i].In != layers[i-1].Out {
			return fmt.Errorf("layer %d: %w", i+1, chainError(layers[i].In, layers[i-1].Out))
		}
	}
	return nil
}

func chainError(takes, given int) error {
	return fmt.Errorf("it takes %d neurons, but the layer before it gives %d", takes, given)
}

func fitsPrecision[T sparse.Float](l *sparse.Layer) error {
	for _, numbers := range [][]float64{l.Weight, l.Bias} {
		for _, x := range numbers {
			if T(x)*0 != 0 {
				return fmt.Errorf("%v is too large for float32: use 64-bit precision", x)
			}
		}
	}
	return nil
}

// digest returns two CRCs of all that decides a layer's results. Checkpoints
// store what comes of it, so it must never change.
func digest(l *sparse.Layer) uint64 {
	lo, hi := l.Bounds()
	function := []float64{float64(l.In), float64(l.Out), lo, hi}
	for j := range l.Out {
		function = append(function, l.BiasAt(j))
	}
	var a, b uint32
	for _, part := range [][]byte{raw.Bytes(function), raw.Bytes(l.Start), raw.Bytes(l.Source), raw.Bytes(l.Weight)} {
		a = crc32.Update(a, crc32.IEEETable, part)
		b = crc32.Update(b, crc32.MakeTable(crc32.Castagnoli), part)
	}
	return uint64(a)<<32 | uint64(b)
}
