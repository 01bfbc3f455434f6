package millrace_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func network(t *testing.T, layers int) sparse.Network {
	n, err := generate.Random(32, layers, 1)
	require.NoError(t, err)
	return n
}

func TestOpenRefusesBadOptions(t *testing.T) {
	for want, options := range map[string]millrace.Options[float32]{
		"-1 ranks is outside":            {Ranks: -1},
		"RankTimeout of -1s is negative": {RankTimeout: -time.Second},
		`no device "tpu"`:                {Device: "tpu", Ranks: 2},
		`no kernel "neon"`:               {Device: millrace.CPU, Kernel: "neon", Ranks: 3},
		"3 stages cannot run on 2 ranks": {Ranks: 2, Stages: 3},
	} {
		_, err := millrace.Open(t.Context(), network(t, 2), options)
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, millrace.Serve(t.Context(), network(t, 2), millrace.Options[float32]{}), "Group")
}

func TestRanksShareTheCores(t *testing.T) {
	var warnings []string
	options := millrace.Options[float32]{Device: millrace.CPU, Ranks: runtime.GOMAXPROCS(0) + 1, Warn: func(m string) { warnings = append(warnings, m) }}
	p, err := millrace.Open(t.Context(), network(t, options.Ranks-1), options)
	require.NoError(t, err)
	for _, s := range p.Report().Stages {
		require.Contains(t, s.Device, ", 1 thread)")
	}
	require.NoError(t, p.Close())
	require.NoError(t, p.Close())
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], fmt.Sprintf("only %d of %d ranks have work", options.Ranks-1, options.Ranks))
}

func TestEndingTheContextEndsThePipeline(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	p, err := millrace.Open(ctx, network(t, 3), millrace.Options[float32]{Ranks: 3})
	require.NoError(t, err)
	cause := errors.New("shutting down")
	cancel(cause)

	// Nothing is ever sent, so only the failure can end this loop.
	for out, failure := range p.Stream(t.Context(), make(chan *sparse.Batch[float32])) {
		require.Nil(t, out)
		err = failure
	}
	require.ErrorContains(t, err, cause.Error())
	require.ErrorContains(t, p.Close(), cause.Error())
}

// watched runs two pipelines in turn, on a rank for each timeout. Rank 0 comes late to each, and leaves it idle.
func watched(t *testing.T, timeouts ...time.Duration) error {
	layers := network(t, 3)
	return collectives.Run(t.Context(), len(timeouts), func(ctx context.Context, group *collectives.Group) error {
		options := millrace.Options[float32]{Group: group, Device: millrace.CPU, RankTimeout: timeouts[group.Rank()]}
		once := func() error {
			if group.Rank() != 0 {
				return millrace.Serve(ctx, layers, options)
			}
			time.Sleep(3 * options.RankTimeout)
			p, err := millrace.Open(ctx, layers, options)
			if err != nil {
				return err
			}
			time.Sleep(3 * options.RankTimeout)
			return p.Close()
		}
		if err := once(); err != nil {
			return err
		}
		return once()
	})
}

func TestRankTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, watched(t, time.Second, time.Second))
		require.ErrorContains(t, watched(t, time.Second, time.Second, 0), "must agree on RankTimeout, but rank 0 has 1s and rank 2 has 0s")
	})
}

func TestRanksThatABlockLeavesIdleAreExplained(t *testing.T) {
	block := sparse.Stack{sparse.Identity(2), sparse.Identity(2), sparse.Identity(2)}
	block[0].Residual = 2
	var warning string
	p, err := millrace.Open(t.Context(), block, millrace.Options[float32]{Ranks: 3, Warn: func(w string) { warning = w }})
	require.NoError(t, err)
	require.NoError(t, p.Close())
	require.Regexp(t, "only 2 of 3 ranks have work.*residual blocks, which are never cut", warning)
}
