//go:build release

package release

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/millrace-hpc/millrace"

// models is the one folder in testdata that is not the record of a release.
const models = "testdata/models"

var (
	apidiff = flag.String("apidiff", "apidiff", "the `path` of apidiff")
	source  = flag.String("source", "../../..", "the `folder` of the code to examine")
	record  = flag.String("record", "", "record the code as the release of this `name`, instead of checking it")
)

// eachRelease runs a subtest on the folder of each release, or of the one being recorded.
func eachRelease(t *testing.T, test func(t *testing.T, folder string)) {
	folders, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == models })
	if *record != "" {
		folders = []string{filepath.Join("testdata", *record)}
		require.NoError(t, os.MkdirAll(folders[0], 0o777))
	}
	require.NotEmpty(t, folders, "no release is recorded")
	for _, folder := range folders {
		folder, err := filepath.Abs(folder)
		require.NoError(t, err)
		t.Run(filepath.Base(folder), func(t *testing.T) { test(t, folder) })
	}
}

// output returns the standard output of a command that must succeed.
func output(t *testing.T, folder string, env []string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = folder, append(os.Environ(), env...), &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &stderr)
	return string(stdout)
}

// build returns the path of the command.
func build(t *testing.T, tags string) string {
	binary := filepath.Join(t.TempDir(), "millrace")
	output(t, *source, nil, "go", "build", "-buildvcs=false", "-tags", tags, "-o", binary, "./cmd/millrace")
	return binary
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// lost returns the released facts that are not among today's.
func lost(released, today []string) []string {
	return slices.DeleteFunc(slices.Clone(released), func(fact string) bool { return slices.Contains(today, fact) })
}
