package pipeline

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
)

func TestValidateSaysWhatOneThreadWould(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	b := randomInputs[float32](t, 1500, 1024)
	require.Greater(t, len(b.Index), 3*leastEntriesPerThread)
	require.NoError(t, validate(&stage.Rows[float32]{Sparse: b}, 1500))

	// Each fault lies before the last, in another thread's rows or at their edge.
	for _, row := range []int{1499, 1000, 999, 0} {
		b.Index[b.Start[row]] = -1
		require.EqualError(t, validate(&stage.Rows[float32]{Sparse: b}, 1500), b.Validate().Error())
	}
	b = randomInputs[float32](t, 1500, 1024)
	b.Start[500] = -7
	require.EqualError(t, validate(&stage.Rows[float32]{Sparse: b}, 1500), b.Validate().Error())
}
