package checkpoint

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// FileName is the log in a checkpoint's folder.
const FileName = "millrace.checkpoint"

// A Log is an open checkpoint. Call [Log.Resume] once, before [Log.Append].
// Only [Log.Flush] and [Log.Rows] may overlap other calls.
type Log[T sparse.Float] struct {
	*recordWriter[T]
	rows    atomic.Int64
	release func() // ends the claim on the folder, if there is one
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
	l := &Log[T]{recordWriter: newRecordWriter[T](file)}
	if err := l.keepOthersOut(); err != nil {
		file.Close()
		if errors.Is(err, errLocked) {
			return nil, fmt.Errorf("checkpoint %s is in use by another job; wait for it, or name another folder", quote.Name(folder))
		}
		return nil, fmt.Errorf("checkpoint %s can't be locked: %w; name a folder on a file system that has locks", quote.Name(folder), err)
	}
	return l, nil
}

// Close flushes the log, and lets other jobs have the folder.
func (l *Log[T]) Close() error {
	defer l.release()
	return l.recordWriter.Close()
}

// Needs are what a run must have of each row that ends non-zero, besides its number.
type Needs struct {
	// Values is all of its activations. Top is so many of its best classes, or activations from which to find them.
	Values bool
	Top    int
}

// metBy reports whether a record has all that is needed.
func metBy[T sparse.Float](needs Needs, out *sparse.Output[T]) bool {
	return len(out.Values) >= len(out.Live)*out.Width || !needs.Values && out.Best.Top >= min(needs.Top, out.Width)
}

// lacking says why a record does not have what is needed.
func lacking[T sparse.Float](needs Needs, out *sparse.Output[T]) error {
	switch {
	case out.Best.Top == 0:
		return errors.New("it holds categories only, and --output and --predictions need activations")
	case needs.Values:
		return errors.New("it holds only each row's best classes, and --output and --expect need activations")
	}
	return fmt.Errorf("it holds only the best %d of each row's classes, and this run needs %d", out.Best.Top, needs.Top)
}

// Resume passes each stored output to replay, in order, and makes the log ready
// for the rows that follow. An output is valid only until replay returns.
// It returns the number of bytes that it dropped as incomplete or damaged.
//
// It refuses the checkpoint of another identity, and one that lacks what
// the run needs, and leaves such a checkpoint as it is.
func (l *Log[T]) Resume(id Identity, needs Needs, replay func(*sparse.Output[T]) error) (dropped int64, err error) {
	header := id.header()
	l.seed = id.seed()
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
	parts := partReader[T]{folder: filepath.Dir(l.file.Name()), seed: l.seed}
	for {
		unread := records.left
		out, err := records.next()
		if logged := out; err == nil && !metBy(needs, logged) {
			if out, err = parts.find(logged); errors.Is(err, errNoParts) {
				return 0, l.refuse(lacking(needs, logged))
			}
		}
		switch {
		case errors.Is(err, errNoRecord):
			return unread, describe(l.file.Truncate(info.Size() - unread))
		case err != nil:
			return 0, describe(err)
		}
		if err := replay(out); err != nil {
			return 0, err
		}
		l.rows.Add(int64(out.Rows))
	}
}

// begin completes the header, and makes it and the file's name durable.
func (l *Log[T]) begin(rest []byte) error {
	if _, err := l.file.Write(rest); err != nil {
		return describe(err)
	}
	return describe(cmp.Or(l.file.Sync(), syncFolder(filepath.Dir(l.file.Name()))))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func (l *Log[T]) refuse(why error) error {
	return fmt.Errorf("can't resume from %s: %w; remove it, or name another folder", quote.Name(l.file.Name()), why)
}

// Rows returns how many input rows are recorded.
func (l *Log[T]) Rows() int { return int(l.rows.Load()) }

// Append records the output of the next rows. It never waits for the disk.
func (l *Log[T]) Append(out *sparse.Output[T]) error {
	if out.First != l.Rows() {
		return fmt.Errorf("checkpoint: rows from %d on can't follow the %d that are recorded", out.First, l.Rows())
	}
	if err := l.write(out); err != nil {
		return err
	}
	l.rows.Add(int64(out.Rows))
	return nil
}

// describe says what a file's error, which has its path, was about.
func describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("checkpoint: %w", err)
}
