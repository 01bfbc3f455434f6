package checkpoint

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/sparse"
)

// FileName is the one file in a checkpoint's folder.
const FileName = "millrace.checkpoint"

// syncEvery bounds what a crash of the whole node can lose.
const syncEvery = time.Second

// A Log is an open checkpoint. Call [Log.Resume] once, before [Log.Append].
// Only [Log.Flush] and [Log.Rows] may overlap other calls.
type Log[T sparse.Float] struct {
	file   *os.File
	buffer *bufio.Writer
	seed   uint32 // the header's CRC
	rows   atomic.Int64

	syncing    sync.WaitGroup
	mayStartAt atomic.Pointer[time.Time] // of the next background sync; nil during one
	syncErr    atomic.Pointer[error]     // the kernel reports a failed write only once
}

// Open creates the folder and its checkpoint if need be, and locks it until
// [Log.Close] or the end of the process.
func Open[T sparse.Float](folder string) (*Log[T], error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, describe(err)
	}
	file, err := os.OpenFile(filepath.Join(folder, FileName), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, describe(err)
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("checkpoint %s is in use by another job; wait for it, or name another folder", folder)
		}
		return nil, fmt.Errorf("checkpoint %s can't be locked: %w; name a folder on a file system that has flock", folder, err)
	}
	l := &Log[T]{file: file, buffer: bufio.NewWriter(file)}
	l.mayStartAt.Store(new(time.Now().Add(syncEvery)))
	return l, nil
}

// Resume passes each stored output to replay, in order, and makes the log ready
// for the rows that follow. An output is valid only until replay returns.
// It returns the number of bytes that it dropped as incomplete or damaged.
//
// It refuses the checkpoint of another identity, and one without activations
// if values are wanted, and leaves such a checkpoint as it is.
func (l *Log[T]) Resume(id Identity, values bool, replay func(*sparse.Output[T]) error) (dropped int64, err error) {
	header := id.header()
	l.seed = crc32.Checksum(header, castagnoli)
	info, err := l.file.Stat()
	if err != nil {
		return 0, describe(err)
	}
	stored := make([]byte, min(info.Size(), int64(len(header))+4096))
	if _, err := l.file.ReadAt(stored, 0); err != nil {
		return 0, describe(err)
	}
	if bytes.HasPrefix(header, stored) {
		return 0, l.begin(header[len(stored):])
	}
	if !bytes.HasPrefix(stored, header) {
		return 0, l.refuse(id.explain(stored))
	}

	left := info.Size() - int64(len(header))
	records := recordReader[T]{
		in:   bufio.NewReader(io.NewSectionReader(l.file, int64(len(header)), left)),
		seed: l.seed,
		left: left,
	}
	for out := &records.out; ; l.rows.Add(int64(out.Rows)) {
		switch err := records.next(); {
		case errors.Is(err, errNoRecord):
			return records.left, describe(l.file.Truncate(info.Size() - records.left))
		case err != nil:
			return 0, describe(err)
		case values && len(out.Values) < len(out.Live)*out.Width:
			return 0, l.refuse(errors.New("it holds categories only, and --output and --predictions need activations"))
		}
		if err := replay(out); err != nil {
			return 0, err
		}
	}
}

// begin completes the header, and makes it and the file's name durable.
func (l *Log[T]) begin(rest []byte) error {
	if _, err := l.file.Write(rest); err != nil {
		return describe(err)
	}
	folder, err := os.Open(filepath.Dir(l.file.Name()))
	if err != nil {
		return describe(err)
	}
	defer folder.Close()
	return describe(cmp.Or(l.file.Sync(), folder.Sync()))
}

func (l *Log[T]) refuse(why error) error {
	return fmt.Errorf("can't resume from %s: %w; remove it, or name another folder", l.file.Name(), why)
}

// Rows returns how many input rows are recorded.
func (l *Log[T]) Rows() int { return int(l.rows.Load()) }

// Append records the output of the next rows. It never waits for the disk.
func (l *Log[T]) Append(out *sparse.Output[T]) error {
	if out.First != l.Rows() {
		return fmt.Errorf("checkpoint: rows from %d on can't follow the %d that are recorded", out.First, l.Rows())
	}
	if err := writeRecord(l.buffer, l.seed, out); err != nil {
		return describe(err)
	}
	l.rows.Add(int64(out.Rows))

	if at := l.mayStartAt.Load(); at != nil && time.Now().After(*at) {
		l.mayStartAt.Store(nil)
		l.syncing.Go(func() {
			l.sync()
			l.mayStartAt.Store(new(time.Now().Add(syncEvery)))
		})
	}
	return l.syncError()
}

// Flush waits until all that has been appended is on the disk.
func (l *Log[T]) Flush() error {
	l.sync()
	return l.syncError()
}

func (l *Log[T]) sync() {
	if err := panics.Catch(l.file.Sync); err != nil {
		l.syncErr.CompareAndSwap(nil, &err)
	}
}

func (l *Log[T]) syncError() error {
	if err := l.syncErr.Load(); err != nil {
		return describe(*err)
	}
	return nil
}

// Close flushes the checkpoint and unlocks it.
func (l *Log[T]) Close() error {
	l.syncing.Wait()
	return cmp.Or(l.Flush(), describe(l.file.Close()))
}

// describe says what a file's error, which has its path, was about.
func describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("checkpoint: %w", err)
}
