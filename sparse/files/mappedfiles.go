package files

import (
	"context"
	"errors"
	"hash/crc32"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// mappedFiles is the part of a stack that any model in mapped files has.
type mappedFiles struct {
	path     string // by which the model was opened
	mappings []*infile.Mapping
	index    string // that lists the shards, if one does
	// classNames has the names of the whole model's outputs, if it has any, under its number of layers.
	classNames map[int][]string
}

func (mappedFiles) fetch(context.Context, int, int) error { return nil }
func (mappedFiles) assumed(int, *Options) string          { return "" }
func (mappedFiles) hidden(i, layers int) bool             { return i < layers-1 }
func (f mappedFiles) classes(layers int) []string         { return f.classNames[layers] }
func (f mappedFiles) name(int) string                     { return f.path }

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

// A chainStack is a model whose layers are made from dense weights when they are read.
type chainStack struct {
	mappedFiles
	chain *chain.Chain
}

func (c *chainStack) dims() (layers, width int) { return c.chain.Len(), c.chain.Outline(0).In }

func (c *chainStack) layer(_ context.Context, i int, admit memory.Admit) (l *sparse.Layer, err error) {
	err = c.read(func() error { l, err = c.chain.Layer(i, admit); return err })
	return l, err
}
