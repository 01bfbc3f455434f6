package pipeline

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

type notesPins struct {
	stage.Device[float32]
	pinned **sparse.Batch[float32]
}

func (d notesPins) Pin(rows *sparse.Batch[float32]) { *d.pinned = rows }

func TestTheArraysThatBatchesShareArePinned(t *testing.T) {
	var pinned *sparse.Batch[float32]
	inputs := packedInputs(t, 100, 64)
	rig[float32]{
		ranks: 1, network: randomNetwork(t, 64, 1, 0), options: Options[float32]{Sample: inputs},
		tamper: func(_ int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			return notesPins{d, &pinned}
		},
	}.run(t, func(context.Context, *Pipeline[float32]) {})
	last, err := inputs.Slice(90, 100)
	require.NoError(t, err)
	require.Same(t, &pinned.Value[len(pinned.Value)-1], &last.Value[len(last.Value)-1])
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
