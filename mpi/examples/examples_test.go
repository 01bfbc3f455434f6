package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

func TestExamples(t *testing.T) {
	folder := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", folder, "./ring", "./pi", "./halo", "./farm", "./transpose", "./cg").CombinedOutput()
	require.NoError(t, err, "%s", output)

	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		for name, want := range map[string]string{
			"ring":      `^the list visited \[0 1 2 3\]\n$`,
			"pi":        `^pi is about 3\.1415926536\n$`,
			"farm":      `^factored 200 numbers in order, of which 10 are prime\n$`,
			"transpose": `^all 2500 elements of the transpose are right\n$`,
			"cg":        `^solved 300 equations in \d+ steps\n$`,
		} {
			output, err := l.Command(t.Context(), 4, filepath.Join(folder, name)).Output()
			require.NoError(t, err, name)
			require.Regexp(t, want, string(output))
		}

		// Jacobi's result does not depend on the ranks, so a run that restarts must store the same bytes.
		whole, resumed := filepath.Join(t.TempDir(), "whole.npy"), filepath.Join(t.TempDir(), "resumed.npy")
		halo := func(ranks int, args ...string) string {
			output, err := l.Command(t.Context(), ranks, filepath.Join(folder, "halo"), args...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			return string(output)
		}
		var sweeps int
		const converged = "converged in %d sweeps, to within 0.000000 of the exact solution\n"
		_, err := fmt.Sscanf(halo(1, "-file", whole), converged, &sweeps)
		require.NoError(t, err)
		require.Equal(t, "stopped after 500 sweeps\n", halo(4, "-file", resumed, "-sweeps", "500"))
		require.Equal(t, fmt.Sprintf(converged, sweeps-500), halo(3, "-file", resumed))
		want, err := os.ReadFile(whole)
		require.NoError(t, err)
		got, err := os.ReadFile(resumed)
		require.NoError(t, err)
		require.Equal(t, want, got)

		// The disk holds the file's two pages, and the first of another.
		kept := filepath.Join(testenv.Disk(t, "tmpfs", "size=12k"), "kept.npy")
		require.NoError(t, os.WriteFile(kept, want, 0o600))
		output, err := l.Command(t.Context(), 4, filepath.Join(folder, "halo"), "-file", kept, "-sweeps", "1").CombinedOutput()
		require.Error(t, err, "%s", output)
		require.Contains(t, string(output), "no space left on device")
		got, err = os.ReadFile(kept)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
