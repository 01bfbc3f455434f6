package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// coherent has the statfs types of the file systems on which several nodes may write
// different bytes of one file. NFS and SMB are not among them: a client caches whole
// pages, and may write back a stale copy of its neighbour's bytes.
var coherent = map[uint32]string{0x0bd00bd0: "Lustre", 0x47504653: "GPFS", 0x19830326: "BeeGFS", 0x00c36400: "CephFS"}

// Kernel identifies the running kernel, whose processes all share one page cache.
// It is empty if that is not known.
func Kernel() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// A Share lets another process write to a [File] that is not yet committed.
type Share struct {
	// Name is the path that the user gave, and Path the one to open.
	Name, Path string
	// OneKernel says that Path leads through /proc, to the file with this ID, which
	// is to be committed in the Folder with that ID.
	OneKernel    bool
	Folder       string
	ID, FolderID fileID
}

type fileID struct{ Device, Inode uint64 }

func idOf(path string) (fileID, error) {
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	return fileID{info.Dev, info.Ino}, err
}

// Share offers the file to processes that run on some kernels, or says why that would not be safe.
// On one kernel the file needs no name. For several it gets its hidden one.
func (f *File) Share(kernels []string) (Share, error) {
	if f.target == "" {
		return Share{}, errors.New("it is a stream")
	}
	folder := Absolute(folderOf(f.target))
	s := Share{Name: f.Name(), Folder: folder}
	if mine := Kernel(); mine != "" && !slices.ContainsFunc(kernels, func(theirs string) bool { return theirs != mine }) {
		s.OneKernel, s.Path = true, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.Fd())
		var errFile, errFolder error
		s.ID, errFile = idOf(fmt.Sprint("/proc/self/fd/", f.Fd()))
		s.FolderID, errFolder = idOf(folder)
		return s, cmp.Or(errFile, errFolder)
	}

	var system unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &system); err != nil {
		return Share{}, err
	}
	if coherent[uint32(system.Type)] == "" {
		return Share{}, errors.New("its file system is not known to be safe for writers on several nodes")
	}
	err := f.link()
	s.Path = folder + filepath.Base(f.hidden) // whose random name no other file has
	return s, err
}

// A Part is one process's way to write to a shared file.
type Part struct {
	*os.File
	oneKernel bool
}

// Open opens the file for writing, if this process can reach it.
func (s Share) Open() (*Part, error) {
	path := s.Path
	if s.OneKernel {
		if id, err := idOf(s.Folder); err != nil || id != s.FolderID {
			return nil, errors.New("it does not see the same folder")
		}
		// In another PID namespace the path may lead to some other process's file.
		// O_PATH takes hold of a file without opening it.
		held, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("it cannot reach the file through /proc: %w", err)
		}
		defer unix.Close(held)
		path = fmt.Sprint("/proc/self/fd/", held)
		if id, err := idOf(path); err != nil || id != s.ID {
			return nil, errors.New("it cannot reach the file through /proc")
		}
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("it cannot open the file: %w", err)
	}
	return &Part{os.NewFile(uintptr(fd), s.Name), s.OneKernel}, nil
}

// Finish closes the part. Every part must be finished before the file is committed,
// which makes durable only what the committing process's kernel holds.
func (p *Part) Finish() (err error) {
	if !p.oneKernel {
		err = p.Sync()
	}
	return failure(p.Name(), cmp.Or(err, p.Close()))
}
