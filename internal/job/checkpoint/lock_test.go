package checkpoint

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A job on another node of GPFS meets only the fcntl lock, and an earlier release only the flock.
func TestEitherLockKeepsAJobOut(t *testing.T) {
	for name, take := range map[string]func(*os.File) error{
		// This kind of fcntl lock belongs to the open file, so it acts as another process's would.
		"fcntl": func(f *os.File) error {
			return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		},
		"flock": func(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) },
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			log, err := Open[float32](folder)
			require.NoError(t, err)
			_, err = log.Resume(identity, Needs{Values: true}, nil)
			require.NoError(t, err)
			other, err := os.OpenFile(filepath.Join(folder, FileName), os.O_RDWR, 0)
			require.NoError(t, err)
			defer other.Close()
			require.ErrorIs(t, take(other), unix.EAGAIN)

			require.NoError(t, log.Close())
			require.NoError(t, take(other))
			_, err = Open[float32](folder)
			require.ErrorContains(t, err, "in use by another job")
		})
	}
}
