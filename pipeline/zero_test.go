package pipeline

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/zerotest"
	"github.com/millrace-hpc/millrace/sparse"
)

// lastRank returns the last rank of a group, which lasts as long as the test. Its
// other ranks open a pipeline and close it.
func lastRank(t *testing.T, r rig[float32]) *collectives.Group {
	groups, ended := make(chan *collectives.Group), make(chan error)
	go func() {
		ended <- collectives.Run(t.Context(), r.ranks, func(ctx context.Context, group *collectives.Group) error {
			if group.Rank() < r.ranks-1 {
				return r.rank(ctx, group, func(context.Context, *Pipeline[float32]) {})
			}
			groups <- group
			<-t.Context().Done()
			return nil
		})
	}()
	t.Cleanup(func() { <-ended })
	return <-groups
}

func TestZeroValues(t *testing.T) {
	network := sparse.Stack{diagonal(4, 1, 0), diagonal(4, 1, 0)}
	zerotest.Sweep{
		Funcs: []any{Open[float32], Serve[float32]},
		Good: func(t *testing.T) []any {
			device := func() stage.Device[float32] {
				d, err := cpu.Open[float32](cpu.Options{Threads: 1})
				require.NoError(t, err)
				return d
			}
			alone, pair := rig[float32]{ranks: 1}, rig[float32]{ranks: 2, network: network}
			p, err := Open(t.Context(), lastRank(t, alone), device(), network, Options[float32]{})
			require.NoError(t, err)
			t.Cleanup(func() { _ = p.Close() }) // the test's context has ended it
			batches := make(chan *sparse.Batch[float32], 2)
			batches <- column(4, 1)
			batches <- nil
			return []any{
				t.Context(), 0, OverflowError{}, p, device(), network, column(4, 1), batches, Options[float32]{Sample: column(4, 1), Trace: io.Discard},
				zerotest.Named("Open.group", lastRank(t, alone)), zerotest.Named("Serve.group", lastRank(t, pair)),
			}
		},
	}.Run(t)
}
