package checkpoint

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// partPrefix begins the name of each part in a checkpoint's folder.
const partPrefix = "millrace.activations-"

// A Part is a file of the activations that one rank computed in one run. It holds
// records like the log's, with gaps between their rows. Since it has one writer, it
// is safe on any file system, and needs no lock.
type Part[T sparse.Float] struct {
	folder string
	seed   uint32
	writer *recordWriter[T] // nil until there is something to write
}

// NewPart returns a part of the checkpoint that another process has resumed with id.
func NewPart[T sparse.Float](folder string, id Identity) *Part[T] {
	return &Part[T]{folder: folder, seed: id.seed()}
}

// Append records an output, before the log gets the same one without its Values.
func (p *Part[T]) Append(out *sparse.Output[T]) error {
	if len(out.Live) == 0 {
		return nil
	}
	if p.writer == nil {
		file, err := os.OpenFile(filepath.Join(p.folder, partPrefix+rand.Text()[:10]), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return describe(err)
		}
		p.writer = newRecordWriter[T](file)
		p.writer.seed = p.seed
		if err := syncFolder(p.folder); err != nil {
			return describe(err)
		}
	}
	return p.writer.write(out)
}

// Close waits until the part is on the disk.
func (p *Part[T]) Close() error {
	if p.writer == nil {
		return nil
	}
	return p.writer.Close()
}

var errNoParts = errors.New("the checkpoint has no parts")

// A partReader finds the activations that the log lacks.
type partReader[T sparse.Float] struct {
	folder string
	seed   uint32
	// places has the records that begin with each row. It is nil until the parts have been listed.
	places  map[int][]place
	records recordReader[T]
}

type place struct {
	path         string
	offset, size int64
}

// find returns a record of the log with its activations, which last until the next call.
func (r *partReader[T]) find(want *sparse.Output[T]) (*sparse.Output[T], error) {
	if r.places == nil {
		if err := r.list(); err != nil {
			return nil, err
		}
	}
	// Rows that were in flight when a run ended may be in several parts.
	for _, at := range r.places[want.First] {
		switch out, err := r.read(at, want.First); {
		case errors.Is(err, errNoRecord):
		case err != nil:
			return nil, err
		case out.Rows == want.Rows && slices.Equal(out.Live, want.Live) && len(out.Values) == len(want.Live)*want.Width:
			return out, nil
		}
	}
	return nil, errNoRecord
}

func (r *partReader[T]) read(at place, first int) (*sparse.Output[T], error) {
	file, err := os.Open(at.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	records := &r.records
	records.in, records.seed, records.left = bufio.NewReader(io.NewSectionReader(file, at.offset, at.size)), r.seed, at.size
	records.out.First, records.out.Rows = first, 0
	return records.next()
}

func (r *partReader[T]) list() error {
	entries, err := os.ReadDir(r.folder)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), partPrefix) })
	if len(entries) == 0 {
		return errNoParts
	}
	r.places = map[int][]place{}
	for _, entry := range entries {
		if err := r.listRecords(filepath.Join(r.folder, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// listRecords hops from record to record in a part, until one does not fit in it.
func (r *partReader[T]) listRecords(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for offset := int64(0); info.Size()-offset >= leastRecord; {
		var head recordHead
		if _, err := file.ReadAt(raw.Bytes(head[:]), offset); err != nil {
			return err
		}
		size, fits := recordSize[T](head, info.Size()-offset)
		if !fits {
			break
		}
		r.places[head[0]] = append(r.places[head[0]], place{path, offset, size})
		offset += size
	}
	return nil
}
