package stagetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Rig makes seeded layers and rows, and checks a device's work on them.
type Rig[T sparse.Float] struct {
	*testing.T
	Device stage.Device[T]

	options Options
	random  *rand.Rand
	layers  map[int]*program.Layer[*program.Matrix] // those loaded
	nextID  int
}

// NewRig returns a rig that closes the device when the test ends.
func NewRig[T sparse.Float](t *testing.T, device stage.Device[T], options Options) *Rig[T] {
	t.Cleanup(func() { require.NoError(t, device.Close()) })
	return &Rig[T]{
		T: t, Device: device, options: options,
		random: rand.New(rand.NewPCG(1, 2)), layers: map[int]*program.Layer[*program.Matrix]{},
	}
}

// A Group is Count sets of output neurons. Each set has Neurons members, which
// share one list of Sources sources.
type Group struct{ Count, Neurons, Sources int }

// Layer returns a layer whose output neurons are the groups', shuffled. Its
// activations neither die nor grow.
func (r *Rig[T]) Layer(in int, groups ...Group) *sparse.Layer {
	var columns [][]int32
	for _, g := range groups {
		for range g.Count {
			var sources []int32
			for _, source := range r.random.Perm(in)[:g.Sources] {
				sources = append(sources, int32(source))
			}
			slices.Sort(sources)
			columns = append(columns, slices.Repeat([][]int32{sources}, g.Neurons)...)
		}
	}
	l := &sparse.Layer{In: in, Out: len(columns), Start: []int64{0}}
	for _, j := range r.random.Perm(len(columns)) {
		l.Source = append(l.Source, columns[j]...)
		l.Start = append(l.Start, int64(len(l.Source)))
		for range columns[j] {
			l.Weight = append(l.Weight, r.random.NormFloat64()*math.Sqrt(2/float64(len(columns[j]))))
		}
		l.Bias = append(l.Bias, -r.random.Float64()/64)
	}
	return l
}

// Load loads layers under consecutive indices. It gives the device copies, and
// spoils them afterwards.
func (r *Rig[T]) Load(first int, layers ...*sparse.Layer) {
	r.Helper()
	for i, l := range layers {
		r.remember(first+i, l)
		lent := program.Convert(r.layers[first+i], func(m *program.Matrix) *layout.Matrix {
			clone := *m
			clone.Start, clone.Source, clone.Weight, clone.Bias = slices.Clone(m.Start), slices.Clone(m.Source), slices.Clone(m.Weight), slices.Clone(m.Bias)
			return layout.Analyze(&clone)
		})
		require.NoError(r, r.Device.Load(first+i, lent))

		for _, m := range lent.Matrices() {
			for _, list := range append(m.Blocks, m.Rest, m.Source) {
				clear(list)
			}
			clear(m.Start)
			clear(m.Weight)
			clear(m.Bias)
		}
	}
}

// Analyzed returns a valid layer as a device loads it.
func Analyzed(t testing.TB, l *sparse.Layer) *layout.Layer {
	t.Helper()
	analyzed, err := layout.Of(l)
	require.NoError(t, err)
	return analyzed
}

// remember keeps a layer for the oracle.
func (r *Rig[T]) remember(index int, l *sparse.Layer) {
	lowered, err := l.Lower()
	require.NoError(r, err)
	r.layers[index] = lowered
}

// Dense returns rows of varied size, about half of whose values are zero. IDs
// ascend from call to call, with gaps, and don't fit in 32 bits.
func (r *Rig[T]) Dense(count, width int) stage.Rows[T] {
	rows := stage.Rows[T]{Width: width, Values: make([]T, count*width)}
	for i := range count {
		r.nextID += 1 + r.random.IntN(3)
		rows.IDs = append(rows.IDs, 1<<33+r.nextID)
		scale := 2 * r.random.Float64()
		for j := range width {
			rows.Row(i)[j] = T(max(0, scale*r.random.NormFloat64()))
		}
	}
	return rows
}

// Sparse returns the same rows as a range of a larger batch.
func Sparse[T sparse.Float](dense stage.Rows[T]) stage.Rows[T] {
	b := &sparse.Batch[T]{Width: dense.Width, Start: []int64{1}, Index: []int32{0}, Value: []T{99}}
	for i := range dense.IDs {
		for j, x := range dense.Row(i) {
			if x != 0 {
				b.Index, b.Value = append(b.Index, int32(j)), append(b.Value, x)
			}
		}
		b.Start = append(b.Start, int64(len(b.Index)))
	}
	b.Index, b.Value = append(b.Index, 0), append(b.Value, 99)
	return stage.Rows[T]{Width: dense.Width, IDs: dense.IDs, Sparse: b}
}

// Job returns a job that drops rows as early as it can.
func (r *Rig[T]) Job(first, end int, in ...stage.Rows[T]) stage.Job[T] {
	return stage.Job[T]{First: first, End: end, DropFrom: first, In: in, Out: new(stage.Rows[T])}
}

// Check runs a job, fails the test unless it is done right, and returns the
// number of rows that came out.
func (r *Rig[T]) Check(job stage.Job[T]) int {
	r.Helper()
	require.NoError(r, r.Try(job))
	return len(job.Out.IDs)
}

// Try runs a job and says what is wrong with it. Any goroutine may call it.
func (r *Rig[T]) Try(job stage.Job[T]) error {
	before := snapshot(job.In)
	spent, err := r.Device.Run(r.Context(), job)
	switch {
	case err != nil:
		return err
	case spent < 0:
		return fmt.Errorf("kernels took %v", spent)
	case !slices.Equal(before, snapshot(job.In)):
		return fmt.Errorf("the job changed its inputs")
	}
	return r.compare(job)
}

func snapshot[T sparse.Float](parts []stage.Rows[T]) []byte {
	var all []byte
	for _, p := range parts {
		all = append(append(all, raw.Bytes(p.IDs)...), raw.Bytes(p.Values)...)
		if b := p.Sparse; b != nil {
			all = slices.Concat(all, raw.Bytes(b.Start), raw.Bytes(b.Index), raw.Bytes(b.Value))
		}
	}
	return all
}

func (r *Rig[T]) compare(job stage.Job[T]) error {
	got := job.Out
	want, err := oracle(r.layers, job)
	if err != nil {
		return err
	}
	if job.IDsOnly {
		want.FindOverflowed()
		want.Best, want.Values = topk.Find(want.Values, want.Width, job.Top), nil
	}
	switch {
	case !slices.Equal(got.Overflowed, want.Overflowed):
		return fmt.Errorf("the rows that overflowed are %v, want %v", got.Overflowed, want.Overflowed)
	case got.Sparse != nil:
		return fmt.Errorf("the output is sparse")
	case got.Width != want.Width:
		return fmt.Errorf("the output is %d wide, want %d", got.Width, want.Width)
	case !slices.Equal(got.IDs, want.IDs):
		return fmt.Errorf("the output's %d IDs differ from the %d wanted", len(got.IDs), len(want.IDs))
	case !slices.Equal(got.Best.Classes, want.Best.Classes):
		return fmt.Errorf("the best classes are %v, want %v", got.Best.Classes, want.Best.Classes)
	case !slices.EqualFunc(got.Best.Scores, want.Best.Scores, func(a, b T) bool { return r.same(float64(a), float64(b)) }):
		return fmt.Errorf("the best scores are %v, want %v", got.Best.Scores, want.Best.Scores)
	case len(got.Values) != len(want.Values):
		return fmt.Errorf("the output has %d values, want %d", len(got.Values), len(want.Values))
	}
	for i, x := range got.Values {
		if !r.same(float64(x), float64(want.Values[i])) {
			return fmt.Errorf("output row %d, neuron %d is %v, want %v", i/got.Width, i%got.Width, x, want.Values[i])
		}
	}
	return nil
}

// same takes all NaNs as one, since processors give them different payloads.
func (r *Rig[T]) same(got, want float64) bool {
	return math.Float64bits(got) == math.Float64bits(want) ||
		math.IsNaN(got) && math.IsNaN(want) ||
		math.Abs(got-want) < r.options.Tolerance*(1+math.Abs(want))
}
