package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoShareComesFromAFailedPeak(t *testing.T) {
	ran := &engine{results: []inference{{Seconds: 1}}}
	good, oneCore := inference{Peak: 100e9, PeakAlone: 52e9}, inference{Peak: 51e9, PeakAlone: 52e9}
	for _, c := range []struct {
		peaks []inference
		work  float64
		want  string
	}{
		{[]inference{good}, 40e9, "40%"},
		{[]inference{oneCore, good, oneCore}, 40e9, "40%"},
		{[]inference{oneCore, oneCore}, 40e9, ""},
		{[]inference{good}, 101e9, ""},
		{[]inference{{}}, 40e9, ""},
	} {
		var r report
		top := &engine{results: c.peaks}
		require.Equal(t, c.want, r.shareOfPeak(c.work, ran, top))
		require.Equal(t, c.want == "", len(r.notes) == 1)
		require.Equal(t, c.want == "", describePeak(c.work, ran, top) == peakFailed)
	}
}
