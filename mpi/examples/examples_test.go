package examples_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/launch"
)

func TestExamples(t *testing.T) {
	folder := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", folder, "./ring", "./pi", "./halo").CombinedOutput()
	require.NoError(t, err, "%s", output)

	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		for name, want := range map[string]string{
			"ring": `^the list visited \[0 1 2 3\]\n$`,
			"pi":   `^pi is about 3\.1415926536\n$`,
			"halo": `^converged in \d+ sweeps, to within 0\.000000 of the exact solution\n$`,
		} {
			output, err := l.Command(t.Context(), 4, filepath.Join(folder, name)).Output()
			require.NoError(t, err, name)
			require.Regexp(t, want, string(output))
		}
	})
}
