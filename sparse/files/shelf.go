package files

import (
	"context"
	"io"
	"os"
	"path/filepath"
)

// A shelf is a place that holds layer files.
type shelf interface {
	// list returns the names of the files.
	list() ([]string, error)
	// fetch readies some files for opening.
	fetch(ctx context.Context, names []string) error
	open(name string) (io.ReadCloser, error)
	// path says where a file is, for messages.
	path(name string) string
	digest(names []string) (uint32, error)
	close() error
}

type folder string

func (f folder) list() ([]string, error) {
	entries, err := os.ReadDir(string(f))
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (folder) fetch(context.Context, []string) error     { return nil }
func (f folder) open(name string) (io.ReadCloser, error) { return os.Open(f.path(name)) }
func (f folder) path(name string) string                 { return string(f) + separatorAfter(string(f)) + name }
func (folder) close() error                              { return nil }

// separatorAfter avoids filepath.Join, which would resolve a ".." that follows a link.
func separatorAfter(folder string) string {
	if _, last := filepath.Split(folder); last == "" {
		return ""
	}
	return "/"
}

func (f folder) digest(names []string) (uint32, error) {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = f.path(name)
	}
	return digestFiles(paths...)
}

// A lone file is a shelf of one layer, whatever its name.
type lone struct {
	folder
	name string
}

func loneFile(path string) lone {
	parent, name := filepath.Split(path)
	return lone{folder(parent), name}
}

func (l lone) list() ([]string, error) { return []string{l.name}, nil }
