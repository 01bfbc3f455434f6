package stagetest

import (
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// refusals checks that what is nil, zero or misshapen gives an error, and does no harm.
func refusals[T sparse.Float](r *Rig[T]) {
	for _, l := range []*layout.Layer{nil, {}} {
		require.ErrorContains(r, r.Device.Load(0, l), "nil or empty")
	}
	r.Load(0, r.mixed(1)[0], r.Layer(3, Group{1, 1, 1}))
	good := func() stage.Job[T] { return r.Job(0, 1, r.Dense(5, mixedWidth)) }
	for want, spoil := range map[string]func(*stage.Job[T]){
		"are no layers":               func(j *stage.Job[T]) { *j = stage.Job[T]{} },
		"output cannot be nil":        func(j *stage.Job[T]) { j.Out = nil },
		"layer 3 is not loaded":       func(j *stage.Job[T]) { j.First, j.End = 2, 3 },
		"layer 2: it takes 3 neurons": func(j *stage.Job[T]) { j.End = 2 },
		"rows of 0 neurons":           func(j *stage.Job[T]) { j.In[0].Width = 0 },
		"5 IDs have only 4 rows":      func(j *stage.Job[T]) { j.In[0].Values = j.In[0].Values[1:] },
		"5 IDs have only 0 rows":      func(j *stage.Job[T]) { j.In[0].Sparse = new(sparse.Batch[T]) },
	} {
		job := good()
		spoil(&job)
		_, err := r.Device.Run(r.Context(), job)
		require.ErrorContains(r, err, want)
	}
	_, err := r.Device.Run(nil, good()) //nolint:staticcheck // the nil is the test
	require.ErrorContains(r, err, "context cannot be nil")
	r.Check(good())

	require.NoError(r, r.Device.Close())
	_, err = r.Device.Run(r.Context(), good())
	require.Error(r, err)
	require.Positive(r, r.Device.BatchRows(0, 0))
}

// memoryFault gives rows that can't be read, as are those of a mapped file that
// shrank. There are enough that a device which has several threads uses them.
func memoryFault[T sparse.Float](r *Rig[T]) {
	const rows, width = 600, 1024
	r.Load(0, r.Layer(width, Group{1, 1, 1}))
	unreadable, err := syscall.Mmap(-1, 0, rows*width*raw.Size[T](), syscall.PROT_NONE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	require.NoError(r, err)
	defer func() { require.NoError(r, syscall.Munmap(unreadable)) }()
	in := r.Dense(rows, width)
	in.Values = raw.Slice[T](unreadable)

	_, err = r.Device.Run(r.Context(), r.Job(0, 1, in))
	var fault interface{ Addr() uintptr }
	require.ErrorAs(r, err, &fault)
	r.Check(r.Job(0, 1, r.Dense(40, width)))
}
