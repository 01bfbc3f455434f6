package collectives_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/millrace-hpc/millrace/collectives"
)

// normalize is the code under test. It scales a vector that is spread over the
// ranks, so that it sums to one. It doesn't know whether MPI is there.
func normalize(ctx context.Context, all *collectives.Group, part []float64) error {
	total := []float64{0}
	for _, x := range part {
		total[0] += x
	}
	if err := collectives.AllReduce(ctx, all.Key("normalize"), total, collectives.Sum); err != nil {
		return err
	}
	for i := range part {
		part[i] /= total[0]
	}
	return nil
}

// TestNormalize is a complete unit test of three ranks. Plain go test runs it.
func TestNormalize(t *testing.T) {
	parts := [][]float64{{1, 1}, {}, {2, 4}}
	want := [][]float64{{0.125, 0.125}, {}, {0.25, 0.5}}
	err := collectives.Run(t.Context(), len(parts), func(ctx context.Context, all *collectives.Group) error {
		part := parts[all.Rank()]
		if err := normalize(ctx, all, part); err != nil {
			return err
		}
		if !slices.Equal(part, want[all.Rank()]) {
			return fmt.Errorf("got %v, want %v", part, want[all.Rank()])
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
