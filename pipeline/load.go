package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// A summary is what every rank knows of a layer.
type summary struct {
	plan.Layer
	Residual  int // as in [program.Shape]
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
	// folded[i] is the state with which layer i is folded.
	folded map[int]foldState
	// reading is the time spent waiting for layers.
	reading time.Duration
}

// load reads some layers, and puts on the device those for which the gate has room. When folding, it needs
// the state for the first layer. It then reads one layer too many, since that decides how the last is folded.
func (ld *loader[T]) load(ctx context.Context, layers plan.Span, g *layerGate) ([]summary, error) {
	if layers.Empty() {
		return nil, nil
	}
	if err := put(ctx, loading, struct{}{}); err != nil {
		return nil, err
	}
	defer func() { <-loading }()
	began := time.Now()
	read := layers
	if ld.fold {
		read.End = min(read.End+1, ld.network.Len())
	}
	// Layers are checked a few ahead, in parallel. Folding must go in order.
	checks := func(yield func(ordered.Job[checked]) bool) {
		number, asked := layers.First, time.Now()
		for l, err := range source.Layers(ctx, ld.network, g, read.First, read.End) {
			ld.reading += time.Since(asked)
			if err == nil && number == read.End {
				err = fmt.Errorf("the network gave too many layers when asked for layers %d to %d", read.First+1, read.End)
			}
			if err != nil {
				yield(ordered.Fail[checked](err))
				return
			}
			number++
			g.collect() // the reader's scratch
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
			l, err := ld.complete(index, held, next)
			if err == nil && g.keeps(&held.Layer) {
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
	for c, err := range ordered.RunWithin(ctx, g.Ahead, checks) {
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
	// Several layers are read at once, so the time is divided among them by their sizes.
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
	lowered  *program.Layer[*program.Matrix]
	analyzed *layout.Layer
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
	lowered, err := l.Lower()
	if err == nil {
		err = program.CheckPrecision[T](lowered)
	}
	if err != nil {
		return checked{}, err
	}
	size := sizeOf(lowered)
	if err := plan.CheckLayer(&size, &ld.self, ld.planOptions); err != nil {
		return checked{}, err
	}
	c := checked{lowered: lowered, summary: summary{
		Layer: size, Residual: lowered.Residual, KeepsZero: program.KeepsZero(lowered),
		Bias: program.SharedBias(lowered), Cap: lowered.Cap(), Digest: program.Digest(lowered),
	}}
	if !ld.fold {
		c.analyzed = program.Convert(lowered, layout.Analyze)
	}
	return c, nil
}

// sizeOf returns what the planner can know of a layer before it is analyzed.
func sizeOf(l *program.Layer[*program.Matrix]) plan.Layer {
	size, most := plan.Layer{In: l.In, Out: l.Out}, 0
	if l.Graph {
		size.Graph = plan.Graph{Widest: l.WidestOutput(), Buffers: l.Buffers()}
	}
	for _, m := range l.Matrices() {
		if size.Edges += m.Edges(); l.Graph && !m.Table && m.Edges() > most {
			size.Graph.Heaviest, most = plan.Shape{In: m.In, Out: m.Out, Degree: max(m.Edges()/m.Out, 1)}, m.Edges()
		}
	}
	return size
}

// complete returns a layer as the device takes it, and fills in the rest of its summary. Only folding needs the next layer.
func (ld *loader[T]) complete(index int, c, next *checked) (*layout.Layer, error) {
	l := c.analyzed
	if ld.fold {
		folded, err := ld.foldLayer(index, c.lowered, cmp.Or(next, &checked{}).lowered)
		if err != nil {
			return nil, err
		}
		l = program.Convert(folded, layout.Analyze)
	}
	c.Neurons, c.Kernels = l.Out, layout.Kernels(l, (*layout.Matrix).Kernels)
	c.BlockEdges, c.GatherEdges = layout.Edges(l)
	c.ActivationVisits, c.CPUBytes = l.Passes(), layout.CPUBytes(l, layout.HostCaches(), raw.Size[T]())
	form := layout.OnCPU(l, index, layout.HostCaches(), raw.Size[T]())
	c.Slots, c.RowKernel = form.Slots, rowKernelOf(form, c.BlockEdges+c.GatherEdges)
	if form.Windowed && index == ld.network.Len()-1 {
		c.Window = layout.Window
	}
	return l, nil
}

// rowKernelOf is for a layer with so many edges. The sample shows only the zeros that enter
// a layer, so only a product that comes first in it is expected to save time.
func rowKernelOf(form layout.CPUForm, edges int) plan.RowKernel {
	k, first := plan.RowKernel{Bytes: form.BySourceBytes()}, form.BySource[0]
	if first == nil {
		return k
	}
	if form.TakesLists {
		k.InputBytes = first.Bytes()
	}
	share := float64(first.Edges) / float64(max(edges, 1))
	empty, full := first.RelativeTime(0, form.TakesLists), first.RelativeTime(1, form.TakesLists)
	k.Saving, k.Cost = share*(1-empty), share*(full-empty)
	return k
}

func sizes(layers []summary) []plan.Layer {
	sizes := make([]plan.Layer, len(layers))
	for i := range layers {
		sizes[i] = layers[i].Layer
	}
	return sizes
}

// markBlocks checks that layers fit together, and marks those that are in one block with the layer before.
func markBlocks(layers []summary) error {
	var chain program.Chain
	for i, l := range layers {
		layers[i].ContinuesBlock = chain.Inside()
		if _, err := chain.Add(program.Shape{In: l.In, Out: l.Out, Residual: l.Residual}); err != nil {
			return err
		}
	}
	return chain.End()
}

// nextCut returns the first place, at or after a layer, where the layers may be cut.
func nextCut(layers []summary, at int) int {
	for at < len(layers) && layers[at].ContinuesBlock {
		at++
	}
	return at
}
