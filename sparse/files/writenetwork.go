package files

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/outfile"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/steps"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// WriteNetwork writes a network, holding only a few layers at a time. A path
// that ends in .safetensors gets the packed format. Any other gets the
// challenge's text layers and a network.json: as an archive if it ends in .tar,
// .tar.gz, .tgz or .tar.zst, and otherwise as a folder, which may replace only
// an empty folder or one that WriteNetwork wrote. A [*Network] is written
// over its own files only if they are a folder, an archive or a packed file, and path
// is the one by which it was opened.
// Each layer is stored as [sparse.Fuse] leaves it. If the network has a method Classes or
// Features, as a [*Network] does, what that returns is stored too.
func WriteNetwork(ctx context.Context, path string, network sparse.Network) error {
	if err := argument.Require("context", ctx); err != nil {
		return err
	}
	if argument.IsNil(network) || network.Len() == 0 {
		return fmt.Errorf("cannot write %s: the network has no layers", quote.Name(path))
	}
	if source, ok := network.(fromFiles); ok {
		if err := source.origin().CheckCopy(path); err != nil {
			return err
		}
	}
	var names steps.Names
	if named, ok := network.(interface{ Classes() []string }); ok {
		names.Classes = named.Classes()
	}
	if described, ok := network.(interface{ Features() []Feature }); ok {
		names.Features = described.Features()
	}
	layers := fusedLayers(ctx, network, names)
	switch ext := compressed.Ext(path); {
	case outfile.IsPacked(path):
		return outfile.WritePacked(path, func(file *atomicfile.File) error { return packed.WriteNetwork(file, network.Len(), layers, names) })
	case ext == ".tar" || ext == ".tgz":
		return writeArchive(ctx, path, layers, names)
	case ext == packed.Extension || slices.Contains(layername.Extensions, ext) || compressed.Trim(path) != path:
		return fmt.Errorf("cannot write %s: %w; name a folder, a .tar.gz or a .safetensors", quote.Name(path), ErrExtension)
	}

	// Layers with no manifest beside them are someone's own, or a download.
	_, noManifest := os.Stat(infile.Within(path, manifestName))
	f, err := atomicfile.CreateFolder(path, func(name string) bool { return noManifest == nil && writtenName.MatchString(name) })
	if err != nil {
		return err
	}
	defer f.Discard()
	if err := writeLayers(ctx, layers, names, f.WriteFile); err != nil {
		return err
	}
	return f.Commit()
}

func writeArchive(ctx context.Context, path string, layers iter.Seq2[*sparse.Layer, error], names steps.Names) error {
	s, err := outfile.Create(path)
	if err != nil {
		return err
	}
	defer s.Discard()
	members, parent := tar.NewWriter(s), layername.Parse(path).Stem
	err = writeLayers(ctx, layers, names, func(name string, data []byte) error {
		err := members.WriteHeader(&tar.Header{Name: filepath.Join(parent, name), Mode: 0o644, Size: int64(len(data))})
		if err == nil {
			_, err = members.Write(data)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := members.Close(); err != nil {
		return err
	}
	return s.Commit()
}

var writtenName = regexp.MustCompile(`^(network\.json|(n\d+-l|layer)\d+\.tsv)$`)

// writeLayers formats layers in parallel. The first decides how all are named,
// so that they form one series.
func writeLayers(ctx context.Context, layers iter.Seq2[*sparse.Layer, error], names steps.Names, writeFile func(name string, data []byte) error) error {
	var infos []layerInfo
	jobs := func(yield func(ordered.Job[[]byte]) bool) {
		for l, err := range layers {
			var stored *sparse.Layer
			var graph steps.Graph
			if err == nil {
				stored, graph, err = steps.Flatten(l)
			}
			if err != nil {
				yield(ordered.Fail[[]byte](err))
				return
			}
			infos = append(infos, infoOf(l, stored, graph))
			if !yield(func() ([]byte, error) { return encodeLayer(stored), nil }) {
				return
			}
		}
	}
	number := 0
	for data, err := range ordered.Run(ctx, jobs) {
		if number++; err == nil {
			name := fmt.Sprintf("layer%d.tsv", number)
			if infos[0].In == infos[0].Out {
				name = fmt.Sprintf("n%d-l%d.tsv", infos[0].In, number)
			}
			err = writeFile(name, data)
		}
		if err != nil {
			return err
		}
	}
	infos[0].Features, infos[len(infos)-1].Classes = names.Features, names.Classes
	data, err := encodeManifest(infos)
	if err != nil {
		return err
	}
	return writeFile(manifestName, data)
}

func encodeLayer(l *sparse.Layer) []byte {
	const usualLine = 26
	encoder := text.Encoder[float64]{Separator: '\t', Scientific: true}
	data := make([]byte, 0, l.Edges()*usualLine)
	for j := range l.Out {
		sources, weights := l.Column(j)
		for k, source := range sources {
			if weights[k] != 0 {
				data = encoder.Append(data, int(source)+1, j+1, weights[k])
			}
		}
	}
	return data
}

// fusedLayers yields a network's layers as they are stored. It yields only valid ones that fit
// together, and that fit the names, so that what is written can be read.
func fusedLayers(ctx context.Context, network sparse.Network, names steps.Names) iter.Seq2[*sparse.Layer, error] {
	return func(yield func(*sparse.Layer, error) bool) {
		var shapes program.Chain
		width := 0 // of the inputs
		for l, err := range network.Layers(ctx, 0, network.Len()) {
			if err == nil {
				l, err = fuseNext(l, &shapes)
				err = errors.Join(context.Cause(ctx), err)
			}
			if err == nil && shapes.Next == 1 {
				width = l.In
			}
			if err == nil && shapes.Next == network.Len() {
				err = names.Check(width, l.Out)
			}
			if !yield(l, err) || err != nil {
				return
			}
		}
		if err := shapes.End(); err != nil {
			yield(nil, err)
		}
	}
}

func fuseNext(l *sparse.Layer, shapes *program.Chain) (*sparse.Layer, error) {
	l, err := chain.Fuse(l)
	if err != nil {
		return nil, fmt.Errorf("layer %d: %w", shapes.Next+1, err)
	}
	_, err = shapes.Add(program.Shape{In: l.In, Out: l.Out, Residual: l.Residual, Graph: l.IsGraph()})
	return l, err
}
