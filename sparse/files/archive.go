package files

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/millrace-hpc/millrace/internal/atomicfile"
)

const (
	// archiveMemory is how many bytes of an archive's members are kept in memory.
	archiveMemory = 256 << 20
	maxMembers    = 1 << 20
	tarBlock      = 512
	// keptBlock is the unit in which members are compressed.
	keptBlock = 128 << 10
)

// An archive is a shelf in a tar file.
//
// A compressed archive can only be read from its start, and its members come
// in any order, so those that are wanted are kept, lightly compressed. The pass
// that lists them keeps what fits in memory, which for a small archive is all.
// A range of layers that is not yet kept costs one more pass, into a scratch
// file. A plain archive is read in place.
type archive struct {
	file   string
	layers int   // if not 0, no layer with a greater number is wanted
	room   int64 // for members in memory, by their plain sizes

	mu      sync.Mutex // guards the rest
	members map[string]func() io.Reader
	inPlace *os.File
	scratch *os.File
}

func newArchive(file string, layers int) *archive {
	return &archive{file: file, layers: layers, room: archiveMemory, members: map[string]func() io.Reader{}}
}

func (a *archive) list() ([]string, error) {
	var names []string
	packer := s2.NewWriter(nil, s2.WriterBlockSize(keptBlock))
	err := a.walk(context.Background(), func(name string, size int64, r io.Reader, offset int64) (err error) {
		if _, seen := a.members[name]; seen {
			return fmt.Errorf("the archive holds %q twice", name)
		}
		if names = append(names, name); len(names) > maxMembers {
			return fmt.Errorf("the archive holds more than the limit of %d files", maxMembers)
		}
		a.members[name] = nil
		switch {
		case offset > 0:
			if a.inPlace == nil {
				a.inPlace, err = os.Open(a.file)
			}
			a.members[name] = func() io.Reader { return io.NewSectionReader(a.inPlace, offset, size) }
		case size <= a.room && (a.layers == 0 || parseLayerName(name).number <= a.layers):
			var kept bytes.Buffer
			err, a.room = pack(packer, &kept, r), a.room-size
			data := bytes.Clone(kept.Bytes())
			a.members[name] = func() io.Reader { return unpack(bytes.NewReader(data)) }
		}
		return err
	})
	return names, err
}

func pack(packer *s2.Writer, dst io.Writer, src io.Reader) error {
	packer.Reset(dst)
	_, err := io.Copy(packer, src)
	return errors.Join(err, packer.Close())
}

func unpack(r io.Reader) io.Reader { return s2.NewReader(r, s2.ReaderMaxBlockSize(keptBlock)) }

func (a *archive) fetch(ctx context.Context, names []string) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	wanted := map[string]bool{}
	for _, name := range names {
		if a.members[name] == nil {
			wanted[name] = true
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	if a.scratch == nil {
		if a.scratch, err = atomicfile.Scratch(""); err != nil {
			return inFile(a.file, err)
		}
	}

	packer := s2.NewWriter(nil, s2.WriterBlockSize(keptBlock))
	err = a.walk(ctx, func(name string, _ int64, r io.Reader, _ int64) error {
		if !wanted[name] {
			return nil
		}
		begin, _ := a.scratch.Seek(0, io.SeekCurrent)
		if err := pack(packer, a.scratch, r); err != nil {
			return err
		}
		end, _ := a.scratch.Seek(0, io.SeekCurrent)
		a.members[name] = func() io.Reader { return unpack(io.NewSectionReader(a.scratch, begin, end-begin)) }
		if delete(wanted, name); len(wanted) == 0 {
			return io.EOF
		}
		return nil
	})
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		err = errors.New("the archive changed while it was being read")
	}
	return inFile(a.file, err)
}

// walk visits each regular file. The offset of its data is 0 if it cannot be
// read in place.
func (a *archive) walk(ctx context.Context, visit func(name string, size int64, r io.Reader, offset int64) error) error {
	s, err := openSource(a.file)
	if err != nil {
		return err
	}
	defer s.close()
	var stream io.Reader = s
	var plain *io.SectionReader
	if file, size := s.regular(); file != nil && !s.Compressed {
		plain = io.NewSectionReader(file, 0, size) // in which tar can seek
		stream = plain
	}

	members, end := tar.NewReader(stream), int64(0)
	for ctx.Err() == nil {
		header, err := members.Next()
		if errors.Is(err, io.EOF) && plain != nil && plain.Size() < end+tarBlock {
			err = io.ErrUnexpectedEOF // it lacks the blocks of zeros that close an archive
		} else if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream) // a checksum follows the last member
			return err
		}
		if err == nil {
			name, offset := path.Clean(header.Name), int64(0)
			if plain != nil && isWhole(header) {
				offset, _ = plain.Seek(0, io.SeekCurrent)
				end = offset + header.Size
			}
			if isWhole(header) {
				err = visit(name, header.Size, members, offset)
			} else if header.Typeflag != tar.TypeDir && parseLayerName(name).matrix {
				err = fmt.Errorf("%q is a link or has holes; make the archive with tar --dereference --hard-dereference, and no --sparse", name)
			}
		}
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader) {
			return fmt.Errorf("the archive is damaged or cut short: %w", err)
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// isWhole reports whether a member is a file whose bytes follow its header.
func isWhole(h *tar.Header) bool {
	return h.Typeflag == tar.TypeReg && h.PAXRecords["GNU.sparse.major"]+h.PAXRecords["GNU.sparse.size"] == ""
}

func (a *archive) open(name string) (io.ReadCloser, error) {
	if err := a.fetch(context.Background(), []string{name}); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return io.NopCloser(a.members[name]()), nil
}

func (a *archive) path(name string) string         { return a.file + ": " + name }
func (a *archive) digest([]string) (uint32, error) { return digestFiles(a.file) }

func (a *archive) close() error {
	for _, file := range []*os.File{a.inPlace, a.scratch} {
		if file != nil {
			file.Close()
		}
	}
	a.members = nil
	return nil
}
