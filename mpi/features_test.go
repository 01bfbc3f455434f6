package mpi_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

var features = slices.Concat(valueCases, listCases, viewCases, arrayCases, userOpCases, fileCases, persistentCases, graphCases, remoteCases)

// Three ranks are more than the cores of a small machine, where collectives take their other path.
func TestFeatures(t *testing.T) {
	t.Run("2ranks", func(t *testing.T) { onRanks(t, 2, features...) })
	t.Run("3ranks", func(t *testing.T) { onRanks(t, 3, features...) })
	t.Run("staged", func(t *testing.T) {
		t.Setenv("MILLRACE_WORKAROUNDS", "-registration-caches")
		onRanks(t, 2, features...)
	})
}

// underInit is set on the ranks of TestFeaturesUnderInit.
var underInit = os.Getenv("MILLRACE_TEST_UNDER_INIT") != ""

func TestFeaturesUnderInit(t *testing.T) {
	const mark = "this rank has finalized"
	if !underInit {
		launch.Each(t, func(t *testing.T, l launch.Launcher) {
			cmd := l.Command(within(t.Context(), t, 5*time.Minute), 2, must(os.Executable())(t), "-test.run=^TestFeaturesUnderInit$", "-test.v")
			cmd.Env = append(cmd.Env, "MILLRACE_TEST_UNDER_INIT=1")
			if os.Getenv("OMPI_MCA_osc") == "" {
				cmd.Env = append(cmd.Env, "OMPI_MCA_osc=sm") // or CompareAndSwap is refused
			}
			output, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", output)
			require.Equal(t, 2, strings.Count(string(output), mark), "%s", output)
		})
		return
	}
	world := must(mpi.Init())(t)
	if runCases(t.Context(), t, world, slices.Concat(features, windowCases)); t.Failed() {
		world.Abort(1)
	}
	require.NoError(t, mpi.Finalize())
	t.Log(mark)
}

// A program may leave anything open, and the job still ends well.
func TestEndWithWorkLeft(t *testing.T) {
	onRanks(t, 2, func(_ context.Context, t *testing.T, c *mpi.Comm) {
		must(mpi.SendInit(c, []int{1}, 0, 0))(t)
		require.NoError(t, must(mpi.RecvInitView(c, make([]int, 4), mpi.Strided(0, 2, 1, 2), 0, 1))(t).Start())
		must(mpi.OpenFile(c, sharedName(t, c), os.O_CREATE|os.O_RDWR, nil))(t)
		w := must(mpi.AllocRemote[int](c, 1))(t)
		require.NoError(t, w.LockAll())
		require.NoError(t, mpi.Get(w, []int{0}, 0, 0))
	})
}

func around(c *mpi.Comm) (before, after int) {
	return (c.Rank() + c.Size() - 1) % c.Size(), (c.Rank() + 1) % c.Size()
}
