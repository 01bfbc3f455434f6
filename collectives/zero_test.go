package collectives

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/zerotest"
	"github.com/millrace-hpc/millrace/mpi"
)

// alone returns a group of one rank, which lasts as long as the test.
func alone(t *testing.T) *Group {
	groups := make(chan *Group)
	finished := background(func() error {
		return Run(t.Context(), 1, func(ctx context.Context, g *Group) error {
			groups <- g
			<-ctx.Done()
			return nil
		})
	})
	t.Cleanup(func() { _ = finished() }) // the test may have aborted it
	return <-groups
}

func TestZeroValues(t *testing.T) {
	zerotest.Sweep{
		Funcs: []any{
			Open, Run, WithBudget, WithLogger, WithSharedMemory, WithStallWarning, AllocShared[int], FreeShared[int],
			Send[int], Recv[int], RecvInto[int], AfterMessage, Barrier, Broadcast[int], BroadcastFromSource[int],
			Reduce[int], AllReduce[int], ReduceScatter[int], Scan[int], Gather[int], GatherV[int], Scatter[int], ScatterV[int],
			AllGather[int], AllGatherV[int], AllToAll[int], AllToAllV[int],
			SendValue[int], RecvValue[int], BroadcastValue[int], GatherValues[int], AllGatherValues[int], WithReduceByHost,
		},
		Good: func(t *testing.T) []any {
			g := alone(t)
			require.NoError(t, Send(t.Context(), g.Key("k"), 0, []int{1})) // for a receive to find
			return []any{
				t.Context(), g, g.Key("k"), new(mpi.Comm), slog.Default(), time.Second, Sum, errors.New("cause"),
				0, zerotest.Named("n", 1), "name", true, []int{0}, zerotest.Named("dst", []int{0}), [][]int{{1}},
				func() {}, func(context.Context, *Group) error { return nil },
				Call{Kind: "Send"}, &MismatchError{Calls: []Call{{}}}, &DeadlineError{Missing: []int{1}}, &AbortError{}, &GroupError{},
			}
		},
	}.Run(t)
}

func TestZeroLoggerIsTheDefault(t *testing.T) {
	for _, logger := range []*slog.Logger{nil, {}} {
		require.Same(t, slog.Default(), newSettings([]Option{WithLogger(logger)}).logger)
	}
}

func TestNilPointerAsCause(t *testing.T) {
	err := Run(t.Context(), 2, func(context.Context, *Group) error { return (*fs.PathError)(nil) })
	require.ErrorContains(t, err, "aborted with a nil *fs.PathError")
}
