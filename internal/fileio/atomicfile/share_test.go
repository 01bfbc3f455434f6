package atomicfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// takeAsCoherent has the file system of a folder stand in for a parallel one.
func takeAsCoherent(t *testing.T, folder string) {
	var system unix.Statfs_t
	require.NoError(t, unix.Statfs(folder, &system))
	coherent[uint32(system.Type)] = "this test's"
	t.Cleanup(func() { delete(coherent, uint32(system.Type)) })
}

func TestSharedFileIsCompleteOrUntouched(t *testing.T) {
	t.Chdir(t.TempDir())
	takeAsCoherent(t, ".")
	for _, kernel := range []string{Kernel(), "another"} {
		for want, commit := range map[string]bool{"old": false, "abcd": true} {
			require.NoError(t, os.WriteFile("out", []byte("old"), 0o666))
			f, err := Create("out")
			require.NoError(t, err)
			share, err := f.Share([]string{Kernel(), kernel})
			require.NoError(t, err)
			for at, text := range map[int64]string{0: "ab", 2: "cd"} {
				part, err := share.Open()
				require.NoError(t, err)
				_, err = part.WriteAt([]byte(text), at)
				require.NoError(t, err)
				require.NoError(t, part.Finish())
			}
			if commit {
				require.NoError(t, f.Commit())
			}
			f.Discard()
			got, err := os.ReadFile("out")
			require.NoError(t, err)
			require.Equal(t, want, string(got))
			entries, err := os.ReadDir(".")
			require.NoError(t, err)
			require.Len(t, entries, 1)
		}
	}
}

func TestSharingIsRefused(t *testing.T) {
	create := func(path string) *File {
		f, err := Create(path)
		require.NoError(t, err)
		t.Cleanup(f.Discard)
		return f
	}
	_, err := create(os.DevNull).Share(nil)
	require.ErrorContains(t, err, "it is a stream")
	f := create(filepath.Join(t.TempDir(), "out"))
	_, err = f.Share([]string{"another"})
	require.ErrorContains(t, err, "not known to be safe")

	share, err := f.Share(nil)
	require.NoError(t, err)
	other, err := create(filepath.Join(t.TempDir(), "other")).Share(nil)
	require.NoError(t, err)
	elsewhere := share
	elsewhere.Folder, share.Path = other.Folder, other.Path
	_, err = elsewhere.Open()
	require.ErrorContains(t, err, "does not see the same folder")
	_, err = share.Open()
	require.ErrorContains(t, err, "cannot reach the file")
}
