//go:build cuda && standin

package gpu

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
)

// chosen loads two layers of one shape that any variant could serve, and returns what the device chose.
func chosen(t *testing.T, spent time.Duration) []stage.Choice {
	r, d := newRig(t, Options{}, 0)
	d.tuner.spent = spent
	r.Load(1, r.Layer(256, group(256, 1, 80)))
	afterFirst := d.tuner.spent
	r.Load(2, r.Layer(256, group(256, 1, 80)))
	require.Equal(t, afterFirst, d.tuner.spent, "a shape is timed once")
	choices, err := d.Prepare(stage.Outlook{First: 1, End: 3, DropFrom: 1, Rows: 40})
	require.NoError(t, err)
	r.Check(r.Job(1, 3, r.Dense(40, 256)))
	return choices
}

func TestTheFastestVariantIsChosen(t *testing.T) {
	t.Setenv("MILLRACE_STANDIN_SPEED", "1")
	for slow, want := range map[string][]variant{
		"gather,gather_staged": {padded},
		"block,gather":         {staged},
		"block,gather_staged":  {wideGather, narrowGather},
	} {
		t.Run(slow, func(t *testing.T) {
			t.Setenv("MILLRACE_STANDIN_SLOW", slow)
			choices := chosen(t, 0)
			require.Equal(t, []stage.Choice{{Kernel: choices[0].Kernel, Layers: 2, Timed: true}}, choices)
			require.Contains(t, want, variant(choices[0].Kernel))
		})
	}
}

func TestWithoutTuningTheEstimateStands(t *testing.T) {
	t.Setenv("MILLRACE_STANDIN_SPEED", "1")
	t.Setenv("MILLRACE_STANDIN_SLOW", "block")
	want := []stage.Choice{{Kernel: string(padded), Layers: 2}}
	require.Equal(t, want, chosen(t, time.Hour), "its time is used up")
	t.Setenv(disableVariable, "tuning")
	require.Equal(t, want, chosen(t, 0))
}

func TestSparseRowsAreTimedAgainstTiles(t *testing.T) {
	t.Setenv("MILLRACE_STANDIN_SPEED", "1")
	most := map[string]float64{}
	for _, slow := range []string{"sparse_rows", "scatter"} {
		t.Run(slow, func(t *testing.T) {
			t.Setenv("MILLRACE_STANDIN_SLOW", slow)
			r, d := newRig(t, Options{}, 0)
			r.Load(0, r.Layer(2000, group(2, 16, 600)))
			choices, err := d.Prepare(stage.Outlook{End: 1, Rows: 40})
			require.NoError(t, err)
			require.Len(t, choices, 1)
			require.True(t, choices[0].Timed)
			most[slow] = d.layers[0].Weights().bySource.mostEntries
			r.Check(r.Job(0, 1, fewEntries(r, 40, 2000, 10)))
		})
	}
	require.Less(t, 100*most["sparse_rows"], most["scatter"])
}
