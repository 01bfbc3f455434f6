package files

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/sparse/files/internal/onnx"
)

func openONNX(f *mappedFiles, s *infile.Source, o *Options) (stack, error) {
	if o.Transpose || len(o.Order) > 0 {
		return nil, errors.New("an ONNX model states its own layout, so Options.Transpose and Options.Order do not apply")
	}
	m, err := s.Map()
	if err != nil {
		return nil, err
	}
	f.mappings = append(f.mappings, m)
	s.Settle(m)
	var model *onnx.Model
	if err := f.read(func() (err error) { model, err = onnx.Decode(m.Bytes); return err }); err != nil {
		return nil, err
	}

	locations, external := model.Locations(), map[string][]byte{}
	if len(locations) > maxModelFiles {
		return nil, fmt.Errorf("external data in %d files is over the limit of %d", len(locations), maxModelFiles)
	}
	folder, _ := filepath.Split(f.path)
	for _, location := range locations {
		m, err := mapExternal(folder, location)
		if err != nil {
			return nil, fmt.Errorf("external data %.200q: %w", location, err)
		}
		f.mappings, external[location] = append(f.mappings, m), m.Bytes
	}
	return f, f.read(func() error {
		network, err := model.Read(external)
		f.layers, f.names.Classes, f.names.Features = network.Chain, network.Classes, network.Features
		return err
	})
}

// mapExternal maps a file of a model's weights. Neither its name nor a link may lead out of the model's folder.
func mapExternal(folder, location string) (*infile.Mapping, error) {
	if !filepath.IsLocal(location) {
		return nil, errors.New("it is outside the model's folder")
	}
	root, err := os.OpenRoot(cmp.Or(folder, "."))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(location, os.O_RDONLY|unix.O_NONBLOCK, 0) // lest a pipe wait for a writer
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("%w; it must be a file within the model's folder, and no link to one outside", failed.Err)
	} else if err != nil {
		return nil, err
	}
	stamped := &stamp.File{File: file, Stamp: stamp.Of(file.Stat())}
	if !stamped.Regular() {
		file.Close()
		return nil, errors.New("it is not a regular file")
	}
	stamped.Settle()
	return infile.NewMapping(folder+location, stamped)
}
