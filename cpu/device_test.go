package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

// tinyCaches give the suite's small layers several strips, and several parts for threads to share.
var tinyCaches = layout.Caches{L1: 5 << 10, L2: 4 << 10}

func conformInBothPrecisions(t *testing.T, options Options) {
	t.Run("float32", func(t *testing.T) { conform[float32](t, options, 1e-4) })
	t.Run("float64", func(t *testing.T) { conform[float64](t, options, 1e-12) })
}

func conform[T sparse.Float](t *testing.T, options Options, portableTolerance float64) {
	var want stagetest.Options
	if options.Kernel == "portable" {
		want.Tolerance = portableTolerance
	}
	stagetest.Run(t, func(t *testing.T) stage.Device[T] {
		d, err := Open[T](options)
		require.NoError(t, err)
		if options.Threads > 1 {
			d.(*device[T]).caches = tinyCaches
		}
		return d
	}, want)
}

func TestOpenRefusesBadOptions(t *testing.T) {
	_, err := Open[float32](Options{Kernel: "sse"})
	require.ErrorContains(t, err, `no kernel "sse"`)
	_, err = Open[float32](Options{Threads: -1})
	require.ErrorContains(t, err, "-1 threads")
}
