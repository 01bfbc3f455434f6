package millrace_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// TestReadmeProgram builds README's program, which must print what README shows.
func TestReadmeProgram(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```\n\n```console\n[^\n]* mpirun -n 2 [^\n]*\n(.*?)```").FindSubmatch(readme)
	require.NotNil(t, blocks, "README has no program followed by its output")

	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		program := filepath.Join(t.TempDir(), "sum")
		require.NoError(t, os.WriteFile(program+".go", blocks[1], 0o600))
		built, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, program+".go").CombinedOutput()
		require.NoError(t, err, "%s", built)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		printed, err := l.Command(ctx, 2, program).CombinedOutput()
		require.NoError(t, err, "%s", printed)
		require.ElementsMatch(t, strings.Split(string(blocks[2]), "\n"), strings.Split(string(printed), "\n"))
	})
}
