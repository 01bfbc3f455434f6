package mpitest_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

const faultVariable = "MPITEST_FAULT"

// TestTwoRanks passes, unless TestFaultsAreReported has it misbehave.
func TestTwoRanks(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		require.Equal(t, 2, world.Size())
		f, err := mpi.OpenFile(world, filepath.Join(mpitest.TempDir(t), "shared"), os.O_CREATE|os.O_WRONLY, nil)
		require.NoError(t, err)
		defer f.Close()
		if world.Rank() == 1 && os.Getenv(faultVariable) == "fatal" {
			t.Fatal("the cause")
		}
		_, err = mpi.Sendrecv(ctx, world, []int{1}, 1-world.Rank(), 0, []int{0}, 1-world.Rank(), 0)
		require.NoError(t, err)
	})
}

func TestFaultsAreReported(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		t.Parallel()
		for setting, want := range map[string]string{
			faultVariable + "=fatal":                             "the cause",
			"MILLRACE_TEST_" + strings.ToUpper(l.Name) + "=true": "only 0 of 2 ranks finished", // a launcher that runs nothing, and exits 0
		} {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestTwoRanks/"+l.Name)
			cmd.Env = append(os.Environ(), setting)
			output, err := cmd.CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(output), want)
			require.NotContains(t, string(output), "timed out")
		}
	})
}
