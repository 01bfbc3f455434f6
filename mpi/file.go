package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A File is open on all the ranks of a communicator, for MPI-IO. Any goroutine may
// call it, and a rank's calls on one File run one at a time. Collective ones follow
// the rule of a communicator's; see [ErrConcurrent].
//
// Under [Main], a collective call that fails on one rank fails on all. Under [Init]
// it has succeeded only if it returns nil on every rank, since one may write for another.
//
// Its errors are an [*fs.PathError] around an [*Error], and also match
// [fs.ErrNotExist], [fs.ErrExist], [fs.ErrPermission], [fs.ErrClosed],
// or the system's error for a read or a write, such as [syscall.ENOSPC].
type File struct {
	name  string
	flag  int
	comm  *Comm // a companion, whose turn a collective call holds from start to end
	peers *Comm // under Main, the same ranks, for the messages within such a call

	// lock guards the fields below, and is held in MPI. Only collective calls
	// change them, so the turn of comm is enough to read them.
	lock   *fileLock
	handle libmpi.Handle // zero once closed
	view   fileView
	direct *os.File // under Init, the same file without MPI, to reserve space in; it may be nil

	lastWrite lastWrite // only under Init; any call that holds lock may change it
}

// OpenFile opens a file on every rank. It is collective, and all pass the same name and flag.
//
// A name that begins with the prefix of one of ROMIO's drivers, such as "nfs:" or
// "lustre:", chooses that driver for the rest. Any other colon is a part of the path.
// Intel MPI uses its driver for NFS whatever the name, unless I_MPI_FILESYSTEM=on.
//
// flag is as for [os.OpenFile], with any of O_RDONLY, O_WRONLY, O_RDWR, O_CREATE,
// O_EXCL and O_TRUNC. hints, such as "striping_factor", go to MPI, which
// ignores those that it does not know; nil gives none.
func OpenFile(c *Comm, name string, flag int, hints map[string]string) (*File, error) {
	const call = "OpenFile"
	if c.isNull() {
		return nil, errNullComm(call)
	}
	f := &File{name: name, flag: flag, lock: processFileLock, view: wholeFile}
	// Open MPI's collective writes on three ranks or more all change one list, which has no lock.
	if sharesList := c.session.supervised() && c.size > 2; !libmpi.UsesROMIO() && !sharesList {
		f.lock = newFileLock()
	}
	var err error
	if f.comm, err = c.companion(call); err != nil {
		return nil, f.failure("open", err)
	}
	if c.session.supervised() {
		f.peers = f.comm.unlogged()
	}
	err = c.inTurn(call, &checker.Call{Kind: call, Args: fmt.Sprintf("flag %#x", flag)}, func() error {
		return f.withPeers(call, cmp.Or(f.checkOpening(hints), f.checkSameName()), func() error { return f.openLocked(c, hints) })
	})
	if err != nil {
		return nil, errors.Join(f.failure("open", err), f.comm.Free())
	}
	if flag&os.O_TRUNC != 0 {
		if err := f.Truncate(0); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

func (f *File) openLocked(c *Comm, hints map[string]string) (err error) {
	name := libmpi.ParseFileName(f.name)
	if name.NeedsDriver() {
		f.handle, err = f.openWithDriver(c, name, hints)
	} else {
		f.handle, err = libmpi.OpenFile(c.handle, name, f.flag, hints)
	}
	if err != nil {
		return f.classify(name.Path, during("OpenFile", err))
	}
	if f.peers == nil && c.size > 1 && f.allows("OpenFile", true) == nil {
		f.direct, _ = os.OpenFile(name.Path, os.O_WRONLY, 0) // without it, nothing can be reserved
	}
	return nil
}

// openWithDriver chooses a driver as ROMIO does for a name without a colon.
func (f *File) openWithDriver(c *Comm, name libmpi.FileName, hints map[string]string) (handle libmpi.Handle, err error) {
	driver := name.Driver()
	if f.peers != nil { // an NFS server sees another file system than its clients do
		if driver, err = AllreduceValue(f.peers, driver, Max); err != nil {
			return 0, err
		}
	}
	handle, err = libmpi.OpenFile(c.handle, name.With(driver), f.flag, hints)
	if driver != libmpi.Generic && errors.Is(during("OpenFile", err), ErrIO) { // ROMIO was built without that driver
		return libmpi.OpenFile(c.handle, name.With(libmpi.Generic), f.flag, hints)
	}
	return handle, err
}

// Open MPI has the lowest limits on hints. It also adds to a file's name in a buffer of 256 bytes.
const longestHintKey, longestHint, longestOpenMPIName = 35, 255, 235

func (f *File) checkOpening(hints map[string]string) error {
	const call, access, changes = "OpenFile", os.O_WRONLY | os.O_RDWR, os.O_CREATE | os.O_EXCL | os.O_TRUNC
	switch {
	case f.name == "" || strings.ContainsRune(f.name, 0):
		return refuse(call, ErrArg, "the name is empty, or holds a zero byte")
	case len(f.name) > longestOpenMPIName && libmpi.Loaded().Family == libmpi.OpenMPIFamily:
		return refuse(call, ErrArg, "Open MPI can crash on a name of over %d bytes; use a relative one", longestOpenMPIName)
	case f.flag&^(access|changes) != 0 || f.flag&access == access:
		return refuse(call, ErrArg, "the flag %#x is not O_RDONLY, O_WRONLY or O_RDWR with O_CREATE, O_EXCL or O_TRUNC", f.flag)
	case f.flag&access == os.O_RDONLY && f.flag&changes != 0:
		return refuse(call, ErrArg, "O_CREATE, O_EXCL and O_TRUNC need O_WRONLY or O_RDWR")
	}
	for key, value := range hints {
		if key == "" || value == "" || len(key) > longestHintKey || len(value) > longestHint || strings.ContainsRune(key+value, 0) {
			return refuse(call, ErrArg, "the hint %q=%q must have a key of 1 to %d bytes, and a value of 1 to %d", key, value, longestHintKey, longestHint)
		}
	}
	return nil
}

// checkSameName fails the job unless every rank names rank 0's file: in the same words, or by another path to it.
func (f *File) checkSameName() error {
	if f.peers == nil || f.peers.size == 1 {
		return nil
	}
	type opening struct {
		Rank             int // in the world
		Name, Path, Call string
	}
	path, _ := filepath.Abs(libmpi.ParseFileName(f.name).Path) // without it, only the words can match
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(folder, filepath.Base(path))
	}
	session := f.peers.session
	own := opening{session.world.rank, f.name, path, checker.Describe(strconv.Quote(f.name))}
	first, err := BcastValue(f.peers, own, 0)
	if err != nil || first.Name == own.Name || first.Path == own.Path && own.Path != "" {
		return err
	}
	return refuse("OpenFile", ErrArg, "%s", session.checker.Disagree("the name of a file", own.Call, first.Rank, first.Call))
}

// causes are the errors of the system that MPI's classes stand for.
var causes = map[ErrorClass]error{
	"MPI_ERR_NO_SUCH_FILE": syscall.ENOENT,
	"MPI_ERR_FILE_EXISTS":  syscall.EEXIST,
	"MPI_ERR_ACCESS":       syscall.EACCES,
	"MPI_ERR_READ_ONLY":    fs.ErrPermission,
	"MPI_ERR_NO_SPACE":     syscall.ENOSPC,
	"MPI_ERR_QUOTA":        syscall.EDQUOT,
}

// classify asks the system why the file could not be opened, where MPI has given no cause.
func (f *File) classify(path string, err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok || causes[failure.Class] != nil {
		return err
	}
	needed := path
	if f.flag&os.O_CREATE != 0 {
		needed = filepath.Dir(path)
	}
	switch {
	case errors.Is(unix.Access(needed, unix.F_OK), fs.ErrNotExist):
		failure.Class = "MPI_ERR_NO_SUCH_FILE"
	case f.flag&os.O_EXCL != 0 && unix.Access(path, unix.F_OK) == nil:
		failure.Class = "MPI_ERR_FILE_EXISTS"
	}
	return err
}

// failure adds the file's name and the system's error to err, which may be nil.
func (f *File) failure(op string, err error) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok && causes[known.Class] != nil {
		err = fmt.Errorf("%w (%w)", causes[known.Class], err)
	}
	return &fs.PathError{Op: op, Path: f.name, Err: err}
}

// Size returns the length of the file in bytes.
func (f *File) Size() (size int64, err error) {
	err = f.do("Size", "stat", nil, nil, func() (err error) {
		size, err = libmpi.FileSize(f.handle)
		return err
	})
	return size, err
}

// Hints returns the hints that MPI is using for the file.
func (f *File) Hints() (hints map[string]string, err error) {
	err = f.do("Hints", "stat", nil, nil, func() (err error) {
		hints, err = libmpi.FileHints(f.handle)
		return err
	})
	return hints, err
}

// Truncate cuts or lengthens the file to a size in bytes. It is collective.
func (f *File) Truncate(size int64) error {
	const call = "Truncate"
	check := func() error {
		if size < 0 {
			return refuse(call, ErrArg, "the size %d is negative", size)
		}
		return f.allows(call, true)
	}
	return f.do(call, "truncate", &checker.Call{Args: fmt.Sprint("size ", size)}, check, func() error {
		f.lastWrite = lastWrite{}
		return libmpi.SetFileSize(f.handle, size)
	})
}

// Sync stores what this rank has written. It is collective. For one rank to read
// what another wrote, all call Sync, then a barrier, and then Sync again.
func (f *File) Sync() error {
	return f.do("Sync", "sync", &checker.Call{}, nil, func() error {
		if f.allows("Sync", true) != nil {
			return nil //nolint:nilerr // nothing was written, and MPI would refuse
		}
		f.lastWrite = lastWrite{}
		return libmpi.SyncFile(f.handle)
	})
}

// Close stores what has been written, and closes the file. It is collective.
func (f *File) Close() error {
	if f == nil || f.comm == nil {
		return nil
	}
	closed := false
	err := f.do("Close", "close", &checker.Call{Closing: true}, nil, func() error {
		handle := f.handle
		f.handle, closed = 0, true
		err := libmpi.CloseFile(handle)
		if f.direct != nil {
			err = cmp.Or(err, f.direct.Close())
		}
		return err
	})
	if closed {
		err = errors.Join(err, f.comm.Free())
	}
	return err
}

// allows returns an error unless the file was opened for writing, or for reading.
func (f *File) allows(call string, writes bool) error {
	switch access := f.flag & (os.O_WRONLY | os.O_RDWR); {
	case writes && access == os.O_RDONLY:
		return refuse(call, "MPI_ERR_READ_ONLY", "the file was opened only for reading")
	case !writes && access == os.O_WRONLY:
		return refuse(call, "MPI_ERR_ACCESS", "the file was opened only for writing")
	}
	return nil
}
