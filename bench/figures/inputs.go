package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// entries is how many features a sparse row sets, as a short text does.
const entries = 75

// An inputsRow is a row of a table of the section on sparse inputs.
type inputsRow struct {
	slot    string
	labels  []string
	what    modelCase
	methods []method
}

// sparseInputs runs a small classifier on rows that set few of many features, and then on rows that set more and more.
func sparseInputs(ctx context.Context, s *session) error {
	random := rand.New(rand.NewPCG(1, 3))
	byFeatures, err := s.featureRows(ctx, random)
	if err != nil {
		return err
	}
	byDensity, err := s.densityRows(ctx, random)
	if err != nil {
		return err
	}
	rows := slices.Concat(byFeatures, byDensity)
	var ourCases, peerCases []modelCase
	for _, row := range rows {
		ourCases = append(ourCases, row.what)
		for _, m := range row.methods {
			peerCases = append(peerCases, row.what.by(m))
		}
	}
	library, python := s.library(ourCases...), s.python(peerCases...)
	if err := race(ctx, s.rounds, library, python); err != nil {
		return err
	}

	add := map[string]func(...string){
		"features": s.table("features", 2, "Features", "Pruned", "Milliseconds", "PyTorch, CSR × dense", "PyTorch, `embedding_bag`", "SciPy"),
		"density":  s.table("density", 1, "Inputs set", "Milliseconds", "PyTorch, CSR × dense", "PyTorch, dense"),
	}
	next := 0
	for i, row := range rows {
		ours := library.inCase(i)
		cells := append(slices.Clone(row.labels), milliseconds(ours).String())
		var peers []*contender
		for range row.methods {
			peer := python.inCase(next)
			peers, cells, next = append(peers, peer), append(cells, speedupCell(ours, peer)), next+1
		}
		add[row.slot](cells...)
		err = errors.Join(err, sameSums(1e-4, ours, peers...))
		if best := fastest(peers...); best != nil && i == 0 {
			s.headline(fmt.Sprintf("Sparse inputs: %d of %s features in a row", entries, row.labels[0]), title(best), speedup(ours, best))
			pyTorch, _, _ := strings.Cut(title(peers[0]), ",")
			s.note("The peers are %s and %s.", pyTorch, title(peers[2]))
		}
	}
	s.slots["growth"] = fmt.Sprintf("With ten times the features, Millrace's time ÷ its time in the row above is %s.",
		ratioOf(seconds(library.inCase(2)), seconds(library.inCase(1))))
	return err
}

const hidden = 256

// featureRows writes a network with dense weights, the same pruned, and a pruned one with ten times the features.
func (s *session) featureRows(ctx context.Context, random *rand.Rand) (rows []inputsRow, err error) {
	for i, shape := range []struct{ features, pruned int }{{100_000, 0}, {100_000, 90}, {1_000_000, 90}} {
		features := s.scaled(shape.features)
		c := modelCase{Runs: 5}
		network := classifier(random, features, hidden, features*(100-shape.pruned)/100)
		if c.Network, err = s.writeNetwork(ctx, fmt.Sprint("features", i), network); err != nil {
			return nil, err
		}
		if c.Inputs, err = s.writeRows(ctx, fmt.Sprint("rows", i), randomRows(random, s.scaled(8192), features, entries)); err != nil {
			return nil, err
		}
		rows = append(rows, inputsRow{"features", []string{grouped(features), fmt.Sprint(shape.pruned, "%")}, c, []method{csrInputs, embeddingBag, onSciPy}})
	}
	return rows, nil
}

// densityRows writes one network, and rows that set from one of its features to all.
func (s *session) densityRows(ctx context.Context, random *rand.Rand) (rows []inputsRow, err error) {
	const features = 10_000
	c := modelCase{Runs: 3}
	if c.Network, err = s.writeNetwork(ctx, "density", classifier(random, features, hidden, features/10)); err != nil {
		return nil, err
	}
	for set := 1; set <= features; set *= 10 {
		if c.Inputs, err = s.writeRows(ctx, fmt.Sprint("set", set), randomRows(random, s.scaled(512), features, set)); err != nil {
			return nil, err
		}
		rows = append(rows, inputsRow{"density", []string{fmt.Sprint(float64(100*set)/features, "%")}, c, []method{csrInputs, denseInputs}})
	}
	return rows, nil
}

// manyClasses runs a wide, sparse last layer, with and without choosing each row's best classes.
func manyClasses(ctx context.Context, s *session) (err error) {
	const features, hidden, edges, top = 10_000, 512, 32, 5
	random := rand.New(rand.NewPCG(1, 4))
	last := randomLayer(random, hidden, s.scaled(500_000), edges)
	last.Linear = true
	choosing := modelCase{Runs: 3, Top: top}
	if choosing.Network, err = s.writeNetwork(ctx, "classes", sparse.Stack{randomLayer(random, features, hidden, features/10), last}); err != nil {
		return err
	}
	if choosing.Inputs, err = s.writeRows(ctx, "rows", randomRows(random, 256, features, entries)); err != nil {
		return err
	}
	without, onPyTorch := choosing, choosing.by(csrWeights)
	without.Top, without.CategoriesOnly, onPyTorch.Runs = 0, true, 1

	library, pyTorch := s.library(choosing, without), s.python(onPyTorch).slow()
	if err := race(ctx, s.rounds, library, pyTorch); err != nil {
		return err
	}
	ours, bare := library.inCase(0), library.inCase(1)
	bare.name = "Millrace without choosing"
	s.compare("times", "Program", "Milliseconds", milliseconds, ours, bare, pyTorch)
	return errors.Join(agree(ours, bare), sameSums(1e-4, ours, pyTorch))
}

func (s *session) writeNetwork(ctx context.Context, name string, network sparse.Stack) (path string, err error) {
	path = s.scratchFile(name + ".safetensors")
	return path, files.WriteNetwork(ctx, path, network)
}

func (s *session) writeRows(ctx context.Context, name string, rows *sparse.Batch[float32]) (path string, err error) {
	path = s.scratchFile(name + ".safetensors")
	return path, files.WriteInputs(ctx, path, rows)
}
