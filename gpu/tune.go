//go:build cuda

package gpu

import (
	"fmt"
	"math"
	mathbits "math/bits"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
)

const (
	// A product with fewer edges than leastTuned takes about as long as its launch, whatever the kernel.
	leastTuned = 1 << 14
	// A trial takes only as many of a product's neurons as have about trialEdges.
	trialEdges = 1 << 20
	// No trial begins once trials have taken tuningGrant, and one part in tuningShare of the time since the device was opened.
	tuningGrant = 50 * time.Millisecond
	tuningShare = 20
)

// A tuner remembers which variants a device has shown to be fastest, and what finding out has cost.
type tuner struct {
	opened  time.Time
	spent   time.Duration
	fastest map[shape]variant
}

// A shape stands for the products that are so much alike that one trial serves them all.
type shape struct {
	in, neuronBits, degreeStep int
	variants                   string
}

func shapeOf(m *layout.Matrix, variants []variant) shape {
	const stepsPerDoubling = 4
	degree := float64(m.RestEdges()) / float64(len(m.Rest))
	return shape{m.In, mathbits.Len(uint(len(m.Rest))), int(math.Round(stepsPerDoubling * math.Log2(degree))), fmt.Sprint(variants)}
}

// tune runs a trial on the first executor, unless tuning is disabled or has used up its time.
func (d *device[T]) tune(c *driver.Calls, trial func(*executor[T])) {
	t, began := &d.tuner, time.Now()
	if !d.disabled.tuning && t.spent < tuningGrant+began.Sub(t.opened)/tuningShare {
		c.Drain(d.executors[0].stream)
		trial(d.executors[0])
		t.spent += time.Since(began)
	}
}

// trialTiles returns a tile for each multiprocessor, or as many stripes as a workspace holds, which may be none.
func (d *device[T]) trialTiles(need func(tiles int) needs) int {
	tiles := ceilDiv(d.context.Processors, stripeTiles) * stripeTiles
	for tiles > 0 && need(tiles).footprint() > d.workspaceLimit() {
		tiles -= stripeTiles
	}
	return tiles
}

// choose returns the variant for a matrix: the fastest in a trial, or else the one that should be.
func (d *device[T]) choose(c *driver.Calls, m *layout.Matrix) choice {
	variants := d.variants(m)
	if len(variants) == 1 || m.RestEdges() < leastTuned {
		return choice{variant: variants[0]}
	}
	s := shapeOf(m, variants)
	if _, known := d.tuner.fastest[s]; !known {
		d.tune(c, func(e *executor[T]) {
			if v, ok := d.timeVariants(c, e, m, variants); ok {
				d.tuner.fastest[s] = v
			}
		})
	}
	if v, known := d.tuner.fastest[s]; known {
		return choice{v, true}
	}
	return choice{variant: variants[0]}
}

// timeVariants returns the fastest on some of a matrix's own neurons, unless there is no memory to find out.
func (d *device[T]) timeVariants(c *driver.Calls, e *executor[T], m *layout.Matrix, variants []variant) (fastest variant, ok bool) {
	const warpsOfPanels = panelNeurons * blockThreads / warpThreads
	neurons := ceilDiv(ceilDiv(len(m.Rest)*trialEdges, m.RestEdges()), warpsOfPanels) * warpsOfPanels
	part := &layout.Matrix{Matrix: m.Matrix, Rest: m.Rest[:min(neurons, len(m.Rest))]}
	images, products, slot := make([]image, len(variants)), make([]*product, len(variants)), 0
	for i, v := range variants {
		products[i] = d.newProduct(c, &images[i], part, choice{variant: v})
		slot = max(slot, totalBytes(images[i]))
	}
	need := func(tiles int) needs {
		return needs{front: tiles * m.In * lineBytes, back: tiles * m.Out * lineBytes, slot0: slot, sliceRoster: 4}
	}
	tiles := d.trialTiles(need)
	if tiles == 0 || !c.OK() {
		return "", false
	}
	defer e.vacate(c)
	e.reserve(c, need(tiles), d.workspaceLimit())
	c.Fill(e.stream, e.buffers[front], math.Float32bits(1), need(tiles)[front]) // which is finite in float64 too
	c.Fill(e.stream, e.buffers[sliceRoster], uint32(tiles*tileRows[T]()), 4)

	times := make([]time.Duration, len(variants))
	for i, p := range products {
		e.copier.upload(c, e.buffers[slot0], images[i])
		c.Drain(e.copier.stream)
		op := &program.Op[*product]{In: m.In, Out: m.Out, Weights: p, Hi: math.Inf(1)}
		times[i] = e.fastest(c, func() {
			e.addProduct(window{tiles: tiles, roster: e.arg(sliceRoster)}, op, e.buffers[slot0], e.arg(front), e.arg(back), 0)
			e.flush(c)
		})
	}
	return variants[slices.Index(times, slices.Min(times))], c.OK()
}

// timeSparseRows corrects the estimate of how many entries a row may have for the kernel sparse_rows
// to be faster than tiles. It times the first layer both ways, on rows that have about that many.
func (d *device[T]) timeSparseRows(c *driver.Calls, e *executor[T], r *schedule) {
	const mostTrialEntries = 1 << 20
	first := &r.layers[0]
	b := first.bySource()
	need := func(tiles int) needs {
		n := tileNeeds[T](tiles, r.widest, r.slot, r.buffers)
		n[inbox] = tiles * first.In * lineBytes // which holds rows of up to a quarter non-zeros
		return n
	}
	tiles := d.trialTiles(need)
	if tiles == 0 {
		return
	}
	rows := tiles * tileRows[T]()
	entries := max(min(int(b.mostEntries), first.In/4, mostTrialEntries/rows), 1)
	start, indices, stride := []int64{0}, make([]int32, 0, rows*entries), first.In/entries
	for row := range rows {
		for k := range entries {
			indices = append(indices, int32(k*stride+row*31%stride))
		}
		start = append(start, int64(len(indices)))
	}
	values := slices.Repeat([]T{1}, len(indices))

	defer e.vacate(c)
	e.reserve(c, need(tiles), d.workspaceLimit())
	in := csr{rows: uint64(rows), start: e.arg(inbox)}
	in.values = in.start + uint64(8*len(start))
	in.indices = in.values + uint64(len(raw.Bytes(values)))
	e.copier.upload(c, e.buffers[inbox], [][]byte{raw.Bytes(start), raw.Bytes(values), raw.Bytes(indices)})
	c.Drain(e.copier.stream)
	c.Fill(e.stream, e.buffers[sliceRoster], uint32(rows), 4)

	timeWith := func(skipsTiles bool) float64 {
		return e.fastest(c, func() {
			w := e.addSparse(c, window{tiles: tiles, roster: e.arg(sliceRoster)}, in, first.In, skipsTiles)
			e.addProduct(w, &first.ops[0], first.resident, e.arg(front), e.arg(back), 0)
			e.flush(c)
		}).Seconds()
	}
	if most := float64(entries) * timeWith(false) / timeWith(true); c.OK() {
		b.mostEntries, b.timed = most, true
	}
}
