package files

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/quote"
)

const (
	// archiveMemory is how many bytes of an archive's members are kept in memory.
	archiveMemory = 256 << 20
	maxMembers    = 1 << 20
	tarBlock      = 512
	// keptBlock is the unit in which members are compressed.
	keptBlock = 128 << 10
)

// An archive is a container in a tar file.
//
// A compressed archive can only be read from its start, and its members come
// in any order, so those that are wanted are kept, lightly compressed. The pass
// that lists them keeps what fits in memory, which for a small archive is all.
// A range of layers that is not yet kept costs one more pass, into a scratch
// file. A plain archive is read in place.
type archive struct {
	file   *stamp.File // held open, so that another may take its name
	layers int         // if not 0, no layer with a greater number is wanted
	room   int64       // for members in memory, by their plain sizes

	mu      sync.Mutex // guards the rest
	members map[string]func() io.Reader
	scratch *os.File
}

// newArchive takes ownership of a regular file.
func newArchive(file *stamp.File, layers int) *archive {
	file.Settle()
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
			a.members[name] = func() io.Reader { return io.NewSectionReader(a.file, offset, size) }
		case size <= a.room && (a.layers == 0 || layername.Parse(name).Number <= a.layers):
			var kept bytes.Buffer
			err, a.room = pack(packer, &kept, r), a.room-size
			data := bytes.Clone(kept.Bytes())
			a.members[name] = func() io.Reader { return unpack(bytes.NewReader(data)) }
		}
		return err
	})
	return names, a.file.Verdict(err)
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
			return infile.Wrap(a.file.Name(), err)
		}
	}

	packer := s2.NewWriter(nil, s2.WriterBlockSize(keptBlock))
	err = a.walk(ctx, func(name string, _ int64, r io.Reader, _ int64) error {
		if !wanted[name] {
			return nil
		}
		begin, _ := a.scratch.Seek(0, io.SeekCurrent)
		err := pack(packer, a.scratch, r)
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == a.scratch.Name() {
			return atomicfile.ScratchError("", err)
		} else if err != nil {
			return err
		}
		end, _ := a.scratch.Seek(0, io.SeekCurrent)
		a.members[name] = func() io.Reader { return unpack(io.NewSectionReader(a.scratch, begin, end-begin)) }
		if delete(wanted, name); len(wanted) == 0 {
			return io.EOF
		}
		return nil
	})
	switch {
	case errors.Is(err, io.EOF):
		err = nil
	case err == nil: // some members are gone
		err = stamp.ErrChanged
	}
	return infile.Wrap(a.file.Name(), a.file.Verdict(err))
}

// walk visits each regular file. The offset of its data is 0 if it cannot be
// read in place.
func (a *archive) walk(ctx context.Context, visit func(name string, size int64, r io.Reader, offset int64) error) error {
	s, err := compressed.NewReader(io.NewSectionReader(a.file, 0, a.file.Size()))
	if err != nil {
		return err
	}
	var stream io.Reader = s
	var plain *io.SectionReader
	if !s.Compressed {
		plain = io.NewSectionReader(a.file, 0, a.file.Size()) // in which tar can seek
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
			} else if header.Typeflag != tar.TypeDir && layername.Parse(name).Matrix {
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

// A member has changed if its archive has.
type member struct {
	io.ReadCloser
	archive *stamp.File
}

func (m member) Verdict(err error) error { return m.archive.Verdict(err) }

func (a *archive) open(name string) (infile.Stored, error) {
	if err := a.fetch(context.Background(), []string{name}); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return member{io.NopCloser(a.members[name]()), a.file}, nil
}

func (*archive) watch(...string) {}
func (a *archive) path(name string) string {
	return quote.Name(a.file.Name()) + ": " + quote.Name(name)
}

func (a *archive) digest([]string) (uint32, error) {
	sum := crc32.NewIEEE()
	err := digestFile(sum, a.file, digestBytes)
	return sum.Sum32(), infile.Wrap(a.file.Name(), err)
}

func (a *archive) close() error {
	if a.file.Close(); a.scratch != nil {
		a.scratch.Close()
	}
	a.members = nil
	return nil
}
