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

// Resume passes each stored output to replay, in order, and makes the log ready
// for the rows that follow. An output is valid only until replay returns.
// It returns the number of bytes that it dropped as incomplete or damaged.
//
// It refuses the checkpoint of another identity, and one without activations
// if values are wanted, and leaves such a checkpoint as it is.
func (l *Log[T]) Resume(id Identity, values bool, replay func(*sparse.Output[T]) error) (dropped int64, err error) {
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
		if err == nil && values && len(out.Values) < len(out.Live)*out.Width {
			out, err = parts.find(out)
		}
		switch {
		case errors.Is(err, errNoRecord):
			return unread, describe(l.file.Truncate(info.Size() - unread))
		case errors.Is(err, errNoParts):
			return 0, l.refuse(errors.New("it holds categories only, and --output and --predictions need activations"))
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
