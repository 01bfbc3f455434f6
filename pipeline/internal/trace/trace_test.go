package trace

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOverlappingSpansGetTracksOfTheirOwn(t *testing.T) {
	const host = `a "host" \ <named> badly` + "\n"
	var out bytes.Buffer
	w := New(&out, []string{host})
	for _, ms := range [][2]time.Duration{{0, 3}, {1, 4}, {3, 5}, {6, 6}} {
		w.Add(Span{Activity: "compute", Start: ms[0] * time.Millisecond, End: ms[1] * time.Millisecond})
	}
	require.NoError(t, w.Close())

	var parsed struct{ TraceEvents []event }
	require.NoError(t, json.Unmarshal(out.Bytes(), &parsed))
	require.Equal(t, host, parsed.TraceEvents[0].Args.Name)
	var spans [][3]float64
	for _, e := range parsed.TraceEvents {
		if e.Phase == "X" {
			spans = append(spans, [3]float64{float64(e.Thread), e.Start, e.Duration})
		}
	}
	require.Equal(t, [][3]float64{{2, 0, 3000}, {3, 1000, 3000}, {2, 3000, 2000}}, spans)
}
