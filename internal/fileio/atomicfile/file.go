// Package atomicfile writes files and folders that are complete or untouched.
//
// A file has no name until it is committed, so even SIGKILL leaves nothing
// behind. On a file system without O_TMPFILE, such as NFS, for a file that
// several nodes write, and for a folder, the work is under a hidden name beside
// the target, which only a process that is killed leaves there.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/quote"
)

// A File takes the place of its target when it is committed. If the target is
// a device, a pipe or an open descriptor such as /dev/stdout, there is nothing
// to replace, and writes go straight to it.
type File struct {
	*os.File
	target string // "" if writes go straight through
	hidden string // the file's name so far, if it has one
}

// Create starts a file that will replace path, or what path links to, and
// keep its permissions.
func Create(path string) (*File, error) {
	f, err := create(path)
	if err != nil {
		return nil, failure(path, err)
	}
	return f, nil
}

func create(path string) (*File, error) {
	if fd, ok := Descriptor(path); ok {
		// Opening it afresh would not share the offset of a redirected stream.
		dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		return &File{File: os.NewFile(uintptr(dup), path)}, nil
	}
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case !old.Mode().IsRegular():
		direct, err := os.OpenFile(path, os.O_WRONLY, 0)
		return &File{File: direct}, err
	default:
		// Renaming would get past a file's write protection.
		if err := unix.Access(path, unix.W_OK); err != nil {
			return nil, err
		}
	}

	f := &File{target: Follow(path)}
	if _, name := filepath.Split(f.target); name == "" {
		return nil, errors.New("it names no file")
	}
	fd, err := unix.Open(folderOf(f.target), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o666)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EISDIR) {
		f.hidden = hiddenName(f.target)
		fd, err = unix.Open(f.hidden, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, 0o666)
	}
	if err != nil {
		return nil, err
	}
	f.File = os.NewFile(uintptr(fd), path)
	if old != nil {
		_ = f.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	return f, nil
}

// Commit puts the file in place, durably, and closes it.
func (f *File) Commit() error {
	defer f.Discard()
	return failure(f.Name(), f.commit())
}

func (f *File) commit() error {
	if f.target == "" {
		return f.Close()
	}
	if err := f.Sync(); err != nil {
		return err
	}
	// A link cannot replace a file, so it takes a rename as well.
	if err := f.link(); err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	if err := os.Rename(f.hidden, f.target); err != nil {
		return err
	}
	f.hidden = ""
	syncFolder(folderOf(f.target))
	return nil
}

// link gives the file a hidden name, unless it has one.
func (f *File) link() error {
	if f.hidden != "" {
		return nil
	}
	f.hidden = hiddenName(f.target)
	return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", f.Fd()), unix.AT_FDCWD, f.hidden, unix.AT_SYMLINK_FOLLOW)
}

// Discard drops the file. After Commit it does nothing.
func (f *File) Discard() {
	f.Close()
	if f.hidden != "" {
		os.Remove(f.hidden)
		f.hidden = ""
	}
}

// Folder returns where scratch files for this file belong: beside it, or ""
// for the temporary folder if it is a stream.
func (f *File) Folder() string {
	if f.target == "" {
		return ""
	}
	return folderOf(f.target)
}

var descriptorPath = regexp.MustCompile(`^/(?:dev|proc/self)/fd/(\d+)$`)

// Descriptor returns the open descriptor that path names, if it names one.
func Descriptor(path string) (int, bool) {
	match := descriptorPath.FindStringSubmatch(Follow(path))
	if match == nil {
		return 0, false
	}
	fd, err := strconv.Atoi(match[1])
	return fd, err == nil
}

// Follow returns the end of a chain of symbolic links, which need not exist.
// It stops at a descriptor, such as the one to which /dev/stdout links.
func Follow(path string) string {
	const maxLinks = 40 // as in Linux
	for range maxLinks {
		next, err := os.Readlink(path)
		if err != nil || descriptorPath.MatchString(path) {
			break
		}
		if !filepath.IsAbs(next) {
			next = folderOf(path) + next
		}
		path = next
	}
	return path
}

// Absolute returns a path that still means the same file after a Chdir, or path itself if there
// is no current folder. filepath.Abs would misplace a ".." that follows a link.
func Absolute(path string) string {
	if current, err := os.Getwd(); err == nil && path != "" && !filepath.IsAbs(path) {
		return strings.TrimSuffix(current, "/") + "/" + path
	}
	return path
}

// folderOf ends in a slash. Unlike filepath.Dir it keeps each "..", which may
// follow a symbolic link.
func folderOf(path string) string {
	if folder, _ := filepath.Split(path); folder != "" {
		return folder
	}
	return "./"
}

func hiddenName(target string) string {
	return folderOf(target) + ".millrace-" + rand.Text()[:10]
}

// syncFolder makes a rename durable where the file system allows.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}

// failure names the path that the user gave, and no temporary one. A nil error stays nil.
func failure(path string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot write %s: %w", quote.Name(path), err)
}
