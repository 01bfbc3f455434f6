package files

import (
	"context"
	"errors"
	"hash/crc32"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/fileio/steps"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/sparse"
)

// mappedFiles is a stack in files that are mapped into memory: an ONNX model, or most of a
// [packedStack] or a [torchStack]. [OpenNetwork] closes it if opening fails.
type mappedFiles struct {
	path     string // by which the model was opened
	mappings []*infile.Mapping
	index    string // that lists the shards, if one does
	layers   interface {
		Len() int
		Width() int
		// Layer touches the mapped bytes.
		Layer(i int, admit memory.Admit) (*sparse.Layer, error)
	}
	names steps.Names // of the whole model
}

func (mappedFiles) fetch(context.Context, int, int) error { return nil }
func (mappedFiles) assumed(int, *Options) string          { return "" }
func (mappedFiles) hidden(i, layers int) bool             { return i < layers-1 }
func (f mappedFiles) dims() (layers, width int)           { return f.layers.Len(), f.layers.Width() }
func (f mappedFiles) features() matrix.Features           { return f.names.Features }
func (f mappedFiles) name(int) string                     { return f.path }

func (f mappedFiles) classes(layers int) []string {
	if layers < f.layers.Len() {
		return nil
	}
	return f.names.Classes
}

func (f mappedFiles) layer(_ context.Context, i int, admit memory.Admit) (l *sparse.Layer, err error) {
	err = f.read(func() error { l, err = f.layers.Layer(i, admit); return err })
	return l, err
}

// read calls use, which may touch the bytes of any of the files.
func (f mappedFiles) read(use func() error) error {
	if len(f.mappings) == 0 {
		return use()
	}
	m := f.mappings[0]
	err := m.Read(func() error { return mappedFiles{mappings: f.mappings[1:]}.read(use) })
	if errors.Is(err, stamp.ErrChanged) || errors.Is(err, infile.ErrUnreadable) {
		return infile.Wrap(m.Path, err)
	}
	return err
}

func (f mappedFiles) digest(int) (uint32, error) {
	sum := crc32.NewIEEE()
	for _, m := range f.mappings {
		if err := digestFile(sum, m.Stored, digestBytes/int64(len(f.mappings))); err != nil {
			return 0, infile.Wrap(m.Path, err)
		}
	}
	return sum.Sum32(), nil
}

func (f mappedFiles) paths() (paths []string) {
	for _, m := range f.mappings {
		paths = append(paths, m.Path)
	}
	if f.index != "" {
		paths = append(paths, f.index)
	}
	return paths
}

func (f mappedFiles) close() (err error) {
	for _, m := range f.mappings {
		err = errors.Join(err, infile.Wrap(m.Path, m.Unmap()))
	}
	return err
}
