package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoRatioThatNoiseCouldReverse(t *testing.T) {
	for _, c := range []struct {
		rounds        ratio
		cell, verdict string
	}{
		{ratio{1.3, 1.1, 1.2, 1.5, 1.4}, "1.30 (1.10–1.50)", "1.3 times as fast (1.1–1.5)"},
		{ratio{0.5, 0.25, 0.4, 0.8, 0.5}, "0.500 (0.250–0.800)", "2.0 times as slow (1.2–4.0)"},
		{ratio{1.02, 1.01, 1.03, 1.02, 1.04}, "1.02 (1.01–1.04)", "1.02 times as fast (1.01–1.04)"},
		{ratio{1.3, 0.9, 1.2, 1.1, 1.4}, "about the same (0.900–1.40)", "about the same (0.90–1.4)"},
		{ratio{3, 0.9, 3, 3, 3}, "unclear (0.900–3.00)", "unclear (0.90–3.0)"},
		// Nine rounds outweigh one stray round at each end, but not two.
		{ratio{0.5, 2, 2, 2, 3, 3, 3, 4, 9}, "3.00 (2.00–4.00)", "3.0 times as fast (2.0–4.0)"},
		{ratio{0.5, 0.6, 2, 2, 3, 3, 3, 4, 9}, "unclear (0.600–4.00)", "unclear (0.60–4.0)"},
		// A few rounds settle only a wide gap.
		{ratio{1.3, 1.2, 1.4}, "unclear (1.20–1.40)", "unclear (1.2–1.4)"},
		{ratio{50, 60, 58}, "58.0 (50.0–60.0)", "58 times as fast (50–60)"},
		{ratio{58}, "unclear (one round)", "unclear (one round)"},
	} {
		assert.Equal(t, c.cell, c.rounds.String())
		assert.Equal(t, c.verdict, c.rounds.verdict())
	}
}

func TestRatiosPairTheRounds(t *testing.T) {
	assert.Equal(t, ratio{2, 2}, ratioOf(sample{2, 20}, sample{1, 10, 5}))
}
