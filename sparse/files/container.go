package files

import (
	"context"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
)

// A container holds layer files: it is a folder, a tar archive or a single file.
type container interface {
	// list returns the names of the files.
	list() ([]string, error)
	// watch records the size and time of some files. Reading one fails if it has changed since.
	watch(names ...string)
	// fetch readies some files for opening.
	fetch(ctx context.Context, names []string) error
	open(name string) (infile.Stored, error)
	// path says where a file is, for messages.
	path(name string) string
	digest(names []string) (uint32, error)
	close() error
}

// A folder is a container whose files are opened only when they are read, since
// there may be more of them than a process may have open.
type folder struct {
	root   string
	stamps map[string]stamp.Stamp
}

func newFolder(path string) folder { return folder{path, map[string]stamp.Stamp{}} }

func (f folder) list() ([]string, error) { return infile.List(f.root) }

func (f folder) watch(names ...string) {
	for _, name := range names {
		f.stamps[name] = stamp.Of(os.Stat(f.path(name)))
		f.stamps[name].Settle()
	}
}

func (folder) fetch(context.Context, []string) error { return nil }
func (f folder) path(name string) string             { return infile.Within(f.root, name) }
func (folder) close() error                          { return nil }

func (f folder) open(name string) (infile.Stored, error) { return f.openFile(name) }

func (f folder) openFile(name string) (*stamp.File, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	if err := f.stamps[name].Check(file); err != nil {
		file.Close()
		return nil, err
	}
	return &stamp.File{File: file, Stamp: f.stamps[name]}, nil
}

func (f folder) digest(names []string) (uint32, error) {
	sum := crc32.NewIEEE()
	for _, name := range names {
		file, err := f.openFile(name)
		if err == nil {
			err = digestFile(sum, file, int64(digestBytes/len(names)))
			file.Close()
		}
		if err != nil {
			return 0, infile.Wrap(f.path(name), err)
		}
	}
	return sum.Sum32(), nil
}

// A singleFile is a container of one layer, whatever its name.
type singleFile struct {
	folder
	name string
}

func newSingleFile(path string) singleFile {
	parent, name := filepath.Split(path)
	return singleFile{newFolder(parent), name}
}

func (f singleFile) list() ([]string, error) { return []string{f.name}, nil }
