package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func write(t *testing.T, path, text string) *File {
	t.Helper()
	f, err := Create(path)
	require.NoError(t, err)
	t.Cleanup(f.Discard)
	_, err = f.WriteString(text)
	require.NoError(t, err)
	return f
}

// listing maps the names in a folder to their contents.
func listing(t *testing.T, folder string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	found := map[string]string{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		require.NoError(t, err)
		found[entry.Name()] = string(text)
	}
	return found
}

func TestNothingShowsBeforeCommit(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "out")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))

	f := write(t, path, "new")
	if f.hidden == "" { // else the file system lacks O_TMPFILE
		require.Equal(t, map[string]string{"out": "old"}, listing(t, folder), "what a SIGKILL would leave")
	}
	f.Discard()
	require.Error(t, f.Commit())
	require.Equal(t, map[string]string{"out": "old"}, listing(t, folder))

	require.NoError(t, write(t, path, "new").Commit())
	require.Equal(t, map[string]string{"out": "new"}, listing(t, folder))
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestLinksAreFollowed(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.Symlink("target", filepath.Join(folder, "link")))
	for _, text := range []string{"through a dangling link", "again"} {
		require.NoError(t, write(t, filepath.Join(folder, "link"), text).Commit())
		require.Equal(t, map[string]string{"link": text, "target": text}, listing(t, folder))
	}
}

func TestADescriptorKeepsItsOffset(t *testing.T) {
	folder := t.TempDir()
	stream, err := os.Create(filepath.Join(folder, "log"))
	require.NoError(t, err)
	defer stream.Close()
	fmt.Fprint(stream, "before, ")
	require.NoError(t, write(t, fmt.Sprint("/dev/fd/", stream.Fd()), "results, ").Commit())
	fmt.Fprint(stream, "after")
	require.Equal(t, map[string]string{"log": "before, results, after"}, listing(t, folder))
}

func TestAnUnwritablePathIsFoundAtOnce(t *testing.T) {
	folder := t.TempDir()
	for path, want := range map[string]string{
		folder:                  "is a directory",
		folder + "/missing/out": "no such file or directory",
		folder + "/new/":        "it names no file",
	} {
		_, err := Create(path)
		require.EqualError(t, err, fmt.Sprintf("cannot write %s: %s", path, want))
	}
}
