package main

import (
	"context"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// reading reads the official case in each format.
func reading(ctx context.Context, s *session) error {
	if err := needData(officialLayers, officialInputs); err != nil {
		return err
	}
	network, err := generate.RadixNet(1024, layers)
	if err != nil {
		return err
	}
	networks := []string{s.scratchFile("layers"), dataFile(officialLayers), s.scratchFile("layers.safetensors")}
	inputs := []string{s.scratchFile("images.tsv"), dataFile(officialInputs), s.scratchFile("images.safetensors")}
	for _, i := range []int{0, 2} {
		if err := files.WriteNetwork(ctx, networks[i], network); err != nil {
			return err
		}
		if err := files.ConvertInputs(ctx, inputs[i], dataFile(officialInputs), files.Options{Neurons: 1024}); err != nil {
			return err
		}
	}

	add := s.table("times", 1, "Seconds", "Text", "Text in gzip", "Packed")
	for _, kind := range []struct {
		name  string
		paths []string
		read  func(context.Context, string) error
	}{
		{"Layers", networks, readLayers},
		{"Inputs", inputs, func(_ context.Context, path string) error { _, err := readInputs(path, 1024); return err }},
	} {
		var formats []*contender
		for _, path := range kind.paths {
			formats = append(formats, timed(path, func(ctx context.Context) error { return kind.read(ctx, path) }))
		}
		if err := race(ctx, s.rounds, formats...); err != nil {
			return err
		}
		cells := []string{kind.name}
		for _, format := range formats {
			cells = append(cells, seconds(format).String())
		}
		add(cells...)
	}
	return nil
}

func readLayers(ctx context.Context, path string) error {
	network, err := files.OpenNetwork(path, files.Options{})
	if err != nil {
		return err
	}
	defer network.Close()
	for _, err := range network.Layers(ctx, 0, network.Len()) {
		if err != nil {
			return err
		}
	}
	return nil
}

// readInputs returns all the rows of a file. A width of zero takes the file's own.
func readInputs(path string, width int) (*sparse.Batch[float32], error) {
	inputs, err := files.OpenInputs[float32](path, width, files.Options{})
	if err != nil {
		return nil, err
	}
	defer inputs.Close()
	rows, _ := inputs.Dims()
	return inputs.Slice(0, rows)
}
