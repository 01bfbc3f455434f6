package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoShareComesFromAFailedPeak(t *testing.T) {
	ran := &contender{results: []result{{Seconds: 1}}}
	good, oneCore := result{Peak: 100e9, PeakAlone: 52e9}, result{Peak: 51e9, PeakAlone: 52e9}
	for _, c := range []struct {
		peaks []result
		work  float64
		want  string
	}{
		{[]result{good}, 40e9, "40% (40–40)"},
		{[]result{oneCore, good, oneCore}, 40e9, "40% (40–40)"},
		{[]result{oneCore, oneCore}, 40e9, ""},
		{[]result{good}, 101e9, ""},
		{[]result{{}}, 40e9, ""},
	} {
		var r report
		top := &contender{results: c.peaks}
		require.Equal(t, c.want, r.shareOfPeak(c.work, ran, top))
		require.Equal(t, c.want == "", len(r.notes) == 1)
		require.Equal(t, c.want == "", describePeak(c.work, ran, top) == peakFailed)
	}
}
