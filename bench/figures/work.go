package main

import (
	"context"

	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// liveWork counts the multiply-adds on live rows: for each layer, its edges
// times the rows that enter it. No row may come back to life, and categories is
// how many are left at the end.
func liveWork(ctx context.Context, networkPath, inputsPath string, categories int) (work float64, err error) {
	network, err := files.OpenNetwork(networkPath, files.Options{})
	if err != nil {
		return 0, err
	}
	defer network.Close()
	inputs, err := files.OpenInputs[float32](inputsPath, network.Width(), files.Options{})
	if err != nil {
		return 0, err
	}
	defer inputs.Close()

	// Rows are too many to hold densely until the first few layers have thinned them.
	const earlyLayers, chunk = 8, 512
	device, err := cpu.Open[float32](cpu.Options{})
	if err != nil {
		return 0, err
	}
	defer device.Close()
	var edges []int
	for l, err := range network.Layers(ctx, 0, network.Len()) {
		var analyzed *layout.Layer
		if err == nil {
			analyzed, err = layout.Of(l)
		}
		if err == nil {
			err = device.Load(len(edges), analyzed)
		}
		if err != nil {
			return 0, err
		}
		edges = append(edges, l.Edges())
	}

	count := func(parts []stage.Rows[float32]) (rows int) {
		for _, part := range parts {
			rows += len(part.IDs)
		}
		return rows
	}
	step := func(layer int, in []stage.Rows[float32]) []stage.Rows[float32] {
		work += float64(count(in)) * float64(edges[layer])
		out := make([]stage.Rows[float32], 1)
		if err == nil {
			_, err = device.Run(ctx, stage.Job[float32]{First: layer, End: layer + 1, In: in, Out: &out[0]})
		}
		return out
	}

	var live []stage.Rows[float32]
	rows, width := inputs.Dims()
	for first := 0; first < rows && err == nil; first += chunk {
		part := []stage.Rows[float32]{{Width: width}}
		for id := first; id < min(first+chunk, rows); id++ {
			part[0].IDs = append(part[0].IDs, id)
		}
		part[0].Sparse, err = inputs.Slice(first, first+len(part[0].IDs))
		for layer := range earlyLayers {
			part = step(layer, part)
		}
		live = append(live, part...)
	}
	for layer := earlyLayers; layer < len(edges); layer++ {
		if count(live) > categories {
			live = step(layer, live)
		} else {
			work += float64(categories) * float64(edges[layer])
		}
	}
	return work, err
}
