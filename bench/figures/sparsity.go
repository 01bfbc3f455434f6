package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
)

func init() { register(section{name: "sparsity", place: 25, rounds: 3, measure: sparsity}) }

// before is the release that "make bench" builds from git, as in mk/bench.mk.
const before = "9ded376"

// The peers of a pruned model, by their files.
var prunedPeers = map[string]string{
	"millrace-" + before: "Release " + before, "mkl-pruned": "MKL", "openblas": "OpenBLAS", "onnxruntime": "ONNX Runtime",
}

// A level is one model of a sweep, and the contenders whose time depends on its sparsity.
type level struct {
	kept, edges    int
	now, then, mkl *engine
}

// A sweep is models of one width. The dense peers take as long on any of them, and run that which is 90% pruned.
type sweep struct {
	width, rows, runs int
	levels            []level
	dense             []*engine
	top               *engine
}

// sparsity runs unstructured models, from dense to 98% pruned.
func sparsity(ctx context.Context, s *session) error {
	add := s.table("times", 2, "Width", "Pruned", "Milliseconds", "Share of peak", before, "MKL, sparse", "OpenBLAS, dense", "ONNX Runtime, dense")
	plot := chart.Chart{YLabel: "Milliseconds", BySparsity: true}
	for _, w := range []sweep{{width: 1024, rows: 2048, runs: 9}, {width: 4096, rows: 512, runs: 3}} {
		if s.quick {
			w.rows /= 4
		}
		if err := w.measure(ctx, s); err != nil {
			return err
		}
		for _, l := range w.levels {
			add(slices.Concat([]string{
				fmt.Sprint(w.width), fmt.Sprint(100-l.kept, "%"), figure(1e3 * seconds(l.now)), s.shareOfPeak(float64(l.edges*w.rows), l.now, w.top),
			}, ratios(seconds, l.now, l.then, l.mkl, w.dense[0], w.dense[1]))...)
		}
		if w.width == 4096 {
			w.draw(&plot)
			w.headlines(s)
		}
	}
	var drawn bytes.Buffer
	err := plot.Draw(&drawn, "svg")
	s.plots, s.slots["plot"] = map[string][]byte{"sparsity.svg": drawn.Bytes()}, fmt.Sprintf("![Time against sparsity](%s/sparsity.svg)", plotFolder)
	return err
}

func (w *sweep) measure(ctx context.Context, s *session) error {
	work, err := s.newWorkload(ctx, w.rows, w.width, w.runs)
	if err != nil {
		return err
	}
	w.top = peak()
	all := []*engine{w.top}
	for _, kept := range []int{100, 50, 20, 10, 5, 2} {
		m, path := newModel(w.width, kept), s.scratchFile(fmt.Sprint(kept, ".safetensors"))
		if err := m.writeTorch(path); err != nil {
			return err
		}
		if kept == 10 {
			if w.dense, err = s.densePeers(work, m, path); err != nil {
				return err
			}
			all = append(all, w.dense...)
		}
		l := level{
			kept, m.edges, work.onPeer("Millrace", "millrace", path, m), s.prunedPeer(work, "millrace-"+before, path, m), s.prunedPeer(work, "mkl-pruned", path, m),
		}
		w.levels, all = append(w.levels, l), append(all, l.now, l.then, l.mkl)
	}
	if err := race(ctx, s.rounds, installed(all)...); err != nil {
		return err
	}
	for _, l := range w.levels {
		if err = errors.Join(err, sameSums(0, l.now, l.then), sameSums(1e-4, l.now, l.mkl)); l.kept == 10 {
			err = errors.Join(err, sameSums(1e-4, l.now, w.dense...))
		}
	}
	return err
}

func (w *sweep) draw(plot *chart.Chart) {
	plot.Title = fmt.Sprintf("Three layers %d wide, on %d rows", w.width, w.rows)
	for _, l := range w.levels {
		for _, e := range ran(l.now, l.then, l.mkl) {
			plot.Add(title(e), l.kept, 1e3*seconds(e))
		}
		for _, e := range ran(w.dense...) {
			plot.Add(title(e)+", dense", l.kept, 1e3*seconds(e))
		}
	}
}

// headlines are against the faster of the dense peers.
func (w *sweep) headlines(s *session) {
	var best *engine
	for _, e := range ran(w.dense...) {
		if best == nil || seconds(e) < seconds(best) {
			best = e
		}
	}
	for _, l := range w.levels {
		if best != nil && (l.kept == 50 || l.kept == 10) {
			s.headline(fmt.Sprintf("Layers %d wide, %d%% pruned at random", w.width, 100-l.kept), title(best)+", dense", seconds(best)/seconds(l.now))
		}
	}
}

// prunedPeer returns one of prunedPeers, or an engine that can't be run if that was not built.
func (s *session) prunedPeer(w workload, file, weights string, m *model) *engine {
	if !s.hasPeer(prunedPeers[file], file) {
		return new(engine)
	}
	return w.onPeer(prunedPeers[file], file, weights, m)
}

// densePeers returns OpenBLAS and ONNX Runtime, for a model that has been written to path.
func (s *session) densePeers(w workload, m *model, path string) ([]*engine, error) {
	onnx := s.scratchFile("model.onnx")
	return []*engine{s.prunedPeer(w, "openblas", path, m), s.prunedPeer(w, "onnxruntime", onnx, m)}, m.writeONNX(onnx)
}

// installed returns the engines that can be run.
func installed(engines []*engine) []*engine {
	return slices.DeleteFunc(slices.Clone(engines), func(e *engine) bool { return e.run == nil })
}

// ratios returns cells for each engine's time over that of plain, empty for any that did not run.
func ratios(of func(*engine) float64, plain *engine, others ...*engine) []string {
	cells := make([]string, len(others))
	for i, e := range others {
		if e.results != nil {
			cells[i] = figure(of(e) / of(plain))
		}
	}
	return cells
}
