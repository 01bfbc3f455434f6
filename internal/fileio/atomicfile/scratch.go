package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/quote"
)

// Scratch returns a file that vanishes when it is closed. It is in folder, or
// if that is "", in the temporary folder: TMPDIR, or else /tmp, or /var/tmp
// where /tmp is a tmpfs, whose files count as the job's memory.
func Scratch(folder string) (*os.File, error) {
	f, err := os.CreateTemp(cmp.Or(folder, temporaryFolder()), ".millrace-scratch-")
	if err != nil {
		return nil, ScratchError(folder, err)
	}
	if err := os.Remove(f.Name()); err != nil {
		f.Close()
		return nil, ScratchError(folder, err)
	}
	return f, nil
}

func temporaryFolder() string {
	var tmp unix.Statfs_t
	if os.Getenv("TMPDIR") == "" && unix.Statfs("/tmp", &tmp) == nil && tmp.Type == unix.TMPFS_MAGIC && unix.Access("/var/tmp", unix.W_OK) == nil {
		return "/var/tmp"
	}
	return os.TempDir()
}

// ScratchError rewords an error from a file that [Scratch] made in folder. It
// names the folder, since the file has no name, and says how to choose another.
// A nil error stays nil.
func ScratchError(folder string, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if folder != "" {
		return fmt.Errorf("a scratch file in %s: %w", quote.Name(folder), err)
	}
	return fmt.Errorf("a scratch file in %s: %w; TMPDIR can name another folder", quote.Name(temporaryFolder()), err)
}
