package main

import (
	"context"
	"time"

	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func init() { register(section{name: "reading", place: 210, rounds: 3, measure: reading}) }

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
	}{{"Layers", networks, readLayers}, {"Inputs", inputs, readInputs}} {
		var formats []*contender[time.Duration]
		for _, path := range kind.paths {
			formats = append(formats, timed(path, func(ctx context.Context) error { return kind.read(ctx, path) }))
		}
		if err := race(ctx, s.rounds, formats...); err != nil {
			return err
		}
		cells := []string{kind.name}
		for _, format := range formats {
			cells = append(cells, figure(format.median(time.Duration.Seconds)))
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

func readInputs(_ context.Context, path string) error {
	inputs, err := files.OpenInputs[float32](path, 1024, files.Options{})
	if err != nil {
		return err
	}
	defer inputs.Close()
	rows, _ := inputs.Dims()
	_, err = inputs.Slice(0, rows)
	return err
}
