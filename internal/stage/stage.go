// Package stage is the contract between the pipeline and the devices that
// compute its stages. Package stagetest holds every device to it.
//
// # Arithmetic
//
// A device runs the operations of package program. Their weights and constants are first
// rounded to the device's precision. Each sum of a product is one chain of fused multiply-adds
// from zero, in ascending source order, to which the bias is added. The sum x is then clamped as
//
//	if x < lo { x = lo }; if x > hi { x = hi }
//
// so that a NaN survives. Every other operation is made of the formulas of package
// arith, which fix its arithmetic and the order of it.
//
// A row is live if any of its activations is not zero.
// Devices that keep to this agree bit for bit, whatever their batches.
package stage

import (
	"context"
	"time"

	"github.com/millrace-hpc/millrace/internal/kernel/scan"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Device holds layers and runs rows through them. Run may be called from
// [Info.Depth] goroutines at once. No other call may overlap any call.
type Device[T sparse.Float] interface {
	Info() Info
	// Load copies a valid layer into the device's own form, under its index in
	// the network. It keeps no reference to the layer.
	Load(index int, layer *layout.Layer) error
	// Unload frees a layer.
	Unload(index int) error
	// BatchRows returns the most rows worth giving to one job on loaded layers
	// first up to end. A larger job is still run, in pieces.
	BatchRows(first, end int) int
	// Run does a job and returns the time spent in kernels. If ctx ends, it
	// returns the cause soon, and the device can still be used. A panic on a
	// goroutine that it starts is returned as an error.
	Run(ctx context.Context, job Job[T]) (time.Duration, error)
	// Close frees all that the device holds.
	Close() error
}

// Info describes a device.
type Info struct {
	// Name is for the report, such as "cpu (avx512, 2 threads)". Devices with
	// the same name are taken to be equally fast.
	Name string
	// Rounding is empty if the device promises the arithmetic of this package's
	// comment. Otherwise it names the device's own. Checkpoints store the name.
	Rounding string
	// Depth is how many jobs must run at once to keep the device busy.
	Depth int
	// TileRows is the number of rows that cost no more than one row does.
	TileRows int
	// MostBest is the greatest [Job.Top] that the device takes.
	MostBest int
}

// FindsBest reports whether a job whose rows end with a width may have the given [Job.Top].
// More than half of the classes would take more bytes than the rows themselves.
func (i Info) FindsBest(top, width int) bool { return 0 < top && top <= min(i.MostBest, width/2) }

// A Job is rows to be run through loaded layers First up to End, of which there
// is at least one. They hold only whole residual blocks.
type Job[T sparse.Float] struct {
	First, End int
	// DropFrom is the index of the first layer after which rows of zeros are
	// dropped, though never inside a residual block.
	// If it is End or more, Out holds every row of In.
	DropFrom int
	// In is the rows, in parts that are all sparse or all dense, as wide as
	// the first layer. IDs ascend across the parts. Run does not change them.
	In []Rows[T]
	// Out is overwritten with the rows that were not dropped, dense and in
	// ascending order of ID. Its arrays are reused where they are big enough.
	Out *Rows[T]
	// IDsOnly leaves Out.Values empty, and fills Out.Overflowed instead.
	IDsOnly bool
	// Top, with IDsOnly, also fills Out.Best with so many classes of each row, as package
	// topk would. It must be zero unless [Info.FindsBest].
	Top int
}

// Rows are activations in host memory, with an ID for each row.
type Rows[T sparse.Float] struct {
	Width int
	IDs   []int
	// Sparse holds the rows if it is not nil, and is valid.
	Sparse *sparse.Batch[T]
	// Values otherwise holds them, one after another.
	Values []T
	// Overflowed lists the IDs of finished rows that hold an infinity or a NaN, in ascending order.
	Overflowed []int
	// Best has the best classes of finished rows.
	Best sparse.Best[T]
}

// Row returns dense row i.
func (r *Rows[T]) Row(i int) []T { return r.Values[i*r.Width : (i+1)*r.Width] }

// FindOverflowed sets Overflowed from the Values of dense rows.
func (r *Rows[T]) FindOverflowed() {
	if r.Overflowed = nil; scan.Finite(r.Values) {
		return
	}
	for i, id := range r.IDs {
		if !scan.Finite(r.Row(i)) {
			r.Overflowed = append(r.Overflowed, id)
		}
	}
}
