package pipeline

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
)

// loading is a semaphore for the ranks of this process that are reading layers. With
// many more ranks than cores, all would otherwise hold half-read layers at once.
var loading = make(chan struct{}, max(2*runtime.GOMAXPROCS(0), 16))

// A layerGate is the [memory.Gate] that keeps one reading of layers within a rank's budget.
type layerGate struct {
	rank    *plan.Rank
	options plan.Options
	// forLayers is the bytes that are left for layers to stay on the device. Once one
	// layer finds no room, no later one stays. kept counts those that have.
	forLayers float64
	kept      int
	loaded    atomic.Int64 // bytes of all the layers on the device
	// forReading is the bytes for layers that are being read or checked. largest is the most that one of them has taken.
	forReading float64
	largest    atomic.Int64
	// spent says that a layer has been loaded or dropped since the last was admitted, so its arrays are garbage.
	spent atomic.Bool
}

// keeps is told of each layer in turn, and reports whether it may stay on the device.
func (g *layerGate) keeps(l *plan.Layer) bool {
	g.note(l)
	g.spent.Store(true)
	if g.forLayers -= l.Bytes(g.rank.Footprint); g.forLayers < 0 {
		return false
	}
	g.loaded.Add(int64(l.Bytes(g.rank.Footprint)))
	g.kept++
	return true
}

// collect runs the garbage collector if memory is short. Left to itself, the collector
// runs beside the reading, and may fall a few layers behind.
func (g *layerGate) collect() {
	const behind = 8
	if g.rank.Budget.Room()+int64(g.rank.Footprint.Own)-g.loaded.Load() < behind*g.largest.Load() {
		runtime.GC()
	}
}

// Admit is told of a layer before it is read, or as it grows, and waits until there is room for it.
func (g *layerGate) Admit(s memory.LayerSize, awaitTurn func() error) error {
	l := &plan.Layer{In: s.In, Out: s.Out, Edges: s.Edges, ReadScratchBytes: s.Scratch}
	if err := plan.CheckLayer(l, g.rank, g.options); err != nil {
		return err
	}
	g.note(l)
	if err := awaitTurn(); err != nil {
		return err
	}
	if g.spent.Swap(false) {
		g.collect()
	}
	return nil
}

func (g *layerGate) note(l *plan.Layer) {
	bytes := int64(l.ReadingBytes(g.options))
	for was := g.largest.Load(); was < bytes && !g.largest.CompareAndSwap(was, bytes); {
		was = g.largest.Load()
	}
}

// Ahead returns how many layers may be read at once, while as many are checked. It is zero until
// the size of one is known. Together they take only half of the room, since later layers may be larger.
func (g *layerGate) Ahead() int {
	if largest := g.largest.Load(); largest > 0 {
		return int(g.forReading / 4 / float64(largest))
	}
	return 0
}

// explore reads layers whose sizes are not yet known, onto a device that holds none.
func (ld *loader[T]) explore(ctx context.Context, layers plan.Span) ([]summary, error) {
	g := &layerGate{rank: &ld.self, options: ld.planOptions, forLayers: ld.self.SampleLayerBytes(), forReading: float64(ld.self.Budget.Room()) / 2}
	summaries, err := ld.load(ctx, layers, g)
	ld.held = plan.Span{First: layers.First, End: layers.First + g.kept}
	return summaries, err
}

// hold makes the device hold the wanted layers and no others. It checks the digest of each
// layer that it reads against that from the rank which first read it.
func (ld *loader[T]) hold(ctx context.Context, wants plan.Span, known []summary) error {
	had, room := ld.held, float64(ld.self.Budget.Room())
	var freed, loaded, needed float64
	for layer := had.First; layer < had.End; layer++ {
		if !wants.Contains(layer) {
			if err := ld.device.Unload(layer); err != nil {
				return err
			}
			freed += known[layer].Bytes(ld.self.Footprint)
		} else {
			loaded += known[layer].Bytes(ld.self.Footprint)
		}
	}
	g := &layerGate{rank: &ld.self, options: ld.planOptions, forLayers: math.Inf(1)}
	g.loaded.Store(int64(loaded))
	for layer := wants.First; layer < wants.End; layer++ {
		needed += known[layer].Bytes(ld.self.Footprint)
		g.note(&known[layer].Layer)
	}
	g.forReading = room - max(needed-ld.self.Footprint.Own, 0)
	if freed > g.forReading/4 {
		debug.FreeOSMemory() // or the old layers would still be resident beside the new
	}

	for _, lacks := range []plan.Span{{First: wants.First, End: min(wants.End, had.First)}, {First: max(wants.First, had.End), End: wants.End}} {
		summaries, err := ld.load(ctx, lacks, g)
		for i, s := range summaries {
			if index := lacks.First + i; s.Digest != known[index].Digest {
				return fmt.Errorf("layer %d differs from another rank's: all ranks must be given the same network", index+1)
			}
		}
		if err != nil {
			return err
		}
	}
	ld.held = wants
	return nil
}
