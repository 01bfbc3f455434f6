package checkpoint

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/topology"
)

var errLocked = errors.New("another process has locked the file")

// keepOthersOut locks the log, and also claims its folder where a lock would not reach other nodes.
func (l *Log[T]) keepOthersOut() (err error) {
	l.release = func() {}
	if err := lock(l.file); err != nil || !hasLocalLocks(l.file) {
		return err
	}
	host := topology.ThisHost()
	l.release, err = claim(filepath.Dir(l.file.Name()), host.Name+"."+host.Machine, func(why error) {
		l.syncErr.Store(&why)
		l.file.Close() // so that what is still buffered can't reach the other job's log
	})
	return err
}

// lock takes both of Linux's kinds of lock, which last until the file is closed.
// An fcntl lock holds across nodes where flock doesn't, as on GPFS. flock keeps out
// the releases that take no other, and a second opening by this process.
func lock(file *os.File) error {
	fd := int(file.Fd())
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return errLocked
	}
	err := lockBytes(file)
	if errors.Is(err, errLocked) {
		// NFS makes a flock into an fcntl lock with another owner, which may be the one in the way.
		_ = unix.Flock(fd, unix.LOCK_UN) // if it stays, the next try fails as it should
		err = lockBytes(file)
	}
	return err
}

// lockBytes locks all that the file will ever hold.
func lockBytes(file *os.File) error {
	err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return errLocked
	}
	return err
}
