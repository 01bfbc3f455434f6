//go:build long && !race

package systemtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests use what is committed, as a new user's clone does.

const module = "github.com/millrace-hpc/millrace"

func clone(t *testing.T) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "millrace")
	must(t, "git", "clone", "--quiet", checkout, folder)
	return folder
}

func TestLongGoInstall(t *testing.T) {
	bin, commit := t.TempDir(), strings.TrimSpace(must(t, "git", "rev-parse", "HEAD"))
	must(t, "env", "-C", bin, "GOBIN="+bin, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+clone(t)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"go", "install", module+"/cmd/millrace@"+commit)
	assert.Regexp(t, `^millrace v\d`, must(t, filepath.Join(bin, "millrace"), "version"))
	assert.Contains(t, must(t, filepath.Join(bin, "millrace"), "demo"), "match the float64 reference")
}

func TestLongDist(t *testing.T) {
	source, elsewhere := clone(t), t.TempDir()
	must(t, "make", "-C", source, "dist", "VERSION=v9")
	archives, err := filepath.Glob(filepath.Join(source, "dist", "millrace-v9-linux-*.tar.gz"))
	require.NoError(t, err)
	require.Len(t, archives, 1)
	must(t, "tar", "-C", elsewhere, "--strip-components=1", "-xzf", archives[0])
	require.NoError(t, os.RemoveAll(source))

	assert.Contains(t, must(t, "env", "-i", "-C", elsewhere, "bin/millrace", "version"), "millrace v9 ")
	assert.Contains(t, must(t, "env", "-i", "-C", elsewhere, "bin/millrace", "demo"), "match the float64 reference")
	for _, name := range []string{"LICENSE", "docs/cluster.md", "scripts/infer-cpu.sbatch", "licenses/gonum.org/v1/gonum/LICENSE"} {
		assert.FileExists(t, filepath.Join(elsewhere, name))
	}
}

func TestLongSeparateModule(t *testing.T) {
	user := t.TempDir()
	must(t, "cp", "cmd/millrace/internal/systemtest/testdata/user/main.go", user)
	output := must(t, "sh", "-ec", `cd "$1"; go mod init example.com/user; go mod edit -replace "$2=$3"; go mod tidy; go run .`,
		"sh", user, module, clone(t))
	assert.Equal(t, "100 rows of 64 activations on 2 stages\n", output)
}
