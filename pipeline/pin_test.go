package pipeline

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// copiedBeyond gives views of its first rows, and copies of any range that goes further.
type copiedBeyond struct {
	*sparse.Batch[float32]
	held int
}

func (in copiedBeyond) Slice(first, end int) (*sparse.Batch[float32], error) {
	b, err := in.Batch.Slice(first, end)
	if end > in.held {
		b.Index, b.Value = slices.Clone(b.Index), slices.Clone(b.Value)
	}
	return b, err
}

func TestHeldRows(t *testing.T) {
	all := randomInputs[float32](t, 1000, 64)
	for held, want := range map[int]int{0: 0, 300: 256, 1000: 1000} {
		rows, _ := heldRows[float32](copiedBeyond{all, held}).Dims()
		require.Equal(t, want, rows)
	}
}

type neverPins struct {
	stage.Device[float32]
	t *testing.T
}

func (d neverPins) Pin(*sparse.Batch[float32]) { d.t.Error("a user's inputs were pinned") }

func TestAUsersInputsAreNotPinned(t *testing.T) {
	rig[float32]{
		ranks: 1, network: randomNetwork(t, 64, 1, 0), options: Options[float32]{Sample: randomInputs[float32](t, 100, 64)},
		tamper: func(_ int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] { return neverPins{d, t} },
	}.run(t, func(context.Context, *Pipeline[float32]) {})
}
