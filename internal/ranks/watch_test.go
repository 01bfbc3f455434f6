package ranks

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
)

const (
	ranks   = 3
	timeout = 5 * time.Second
)

func startWatching(ctx context.Context, group *collectives.Group, onSilence func(error)) (stop func()) {
	return Watchdog{Group: group, Timeout: timeout, SetBy: "the test", OnSilence: onSilence}.Start(ctx)
}

func TestAGroupCanBeWatchedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := collectives.Run(t.Context(), ranks, func(ctx context.Context, all *collectives.Group) error {
			stop := startWatching(ctx, all, nil)
			time.Sleep(time.Duration(ranks-all.Rank()) * time.Second)
			if stop(); all.Rank() != 0 {
				defer startWatching(ctx, all, nil)()
			}
			select {
			case <-ctx.Done():
			case <-time.After(3 * timeout):
			}
			return collectives.Barrier(ctx, all.Key("end"))
		})
		require.ErrorContains(t, err, "rank 0 has given no sign of life")
	})
}

func TestSilentRankIsNamed(t *testing.T) {
	for silent := range ranks {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			var blamed error
			err := collectives.Run(t.Context(), ranks, func(ctx context.Context, all *collectives.Group) error {
				if all.Rank() != silent {
					defer startWatching(ctx, all, func(err error) { blamed = err })()
					return collectives.Barrier(ctx, all.Key("end"))
				}
				err := collectives.Send(ctx, all.Key("millrace watchdog"), (silent+1)%ranks, []byte("node7"))
				<-ctx.Done()
				return err
			})
			require.ErrorContains(t, err, fmt.Sprintf("rank %d on node7 has given no sign of life for 5s", silent))
			assert.ErrorIs(t, err, blamed)
			assert.Equal(t, timeout, time.Since(began))
		})
	}
}

func TestSlowRanksAndEarlyLeaversAreNotDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, collectives.Run(t.Context(), ranks, func(ctx context.Context, all *collectives.Group) error {
			stop := startWatching(ctx, all, func(err error) { t.Error(err) })
			time.Sleep(time.Duration(all.Rank()) * 3 * timeout)
			stop()
			return collectives.Barrier(ctx, all.Key("end"))
		}))
	})
}
