package cpu

import (
	"testing"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
)

// The first tile has only full rows, and the second has one row with a gap.
func TestSparseRowsWithNoGaps(t *testing.T) {
	const width = 70
	r, _ := openRig[float32](t, Options{Kernel: Kernels()[0]}, layout.HostCaches())
	r.Load(0, r.Layer(width, stagetest.Group{Count: 30, Neurons: 1, Sources: 50}))
	rows := r.Dense(67, width)
	for k := range rows.Values {
		rows.Values[k] += 0.25
	}
	rows.Row(40)[3] = 0
	r.Check(r.Job(0, 1, stagetest.Sparse(rows)))
}
