package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
)

// A level is one model of a sweep, and the contenders whose time depends on its sparsity.
type level struct {
	kept, edges int
	now, mkl    *contender
}

// A sweep is models of one width. The dense peers take as long on any of them, and run that which is 90% pruned.
type sweep struct {
	width, rows int
	levels      []level
	dense       []*contender
	top         *contender
}

// sparsity runs unstructured models, from dense to 98% pruned.
func sparsity(ctx context.Context, s *session) error {
	w := sweep{width: 4096, rows: 512}
	if s.quick {
		w.width = 1024
	}
	if err := w.measure(ctx, s); err != nil {
		return err
	}
	add := s.table("times", 1, "Pruned", "Milliseconds", "Share of peak", "MKL, sparse", "OpenBLAS, dense", "ONNX Runtime, dense")
	for _, l := range w.levels {
		add(fmt.Sprint(100-l.kept, "%"), milliseconds(l.now).String(), s.shareOfPeak(float64(l.edges*w.rows), l.now, w.top),
			speedupCell(l.now, l.mkl), speedupCell(l.now, w.dense[0]), speedupCell(l.now, w.dense[1]))
		if best := fastest(w.dense...); best != nil && (l.kept == 50 || l.kept == 10) {
			s.headline(fmt.Sprintf("Layers %d wide, %d%% pruned at random", w.width, 100-l.kept), title(best)+", dense", speedup(l.now, best))
		}
	}
	return s.plot("plot", "sparsity.svg", "Time against sparsity", w.chart())
}

func (w *sweep) measure(ctx context.Context, s *session) error {
	work, err := s.newWorkload(ctx, w.rows, w.width, 3)
	if err != nil {
		return err
	}
	w.top = peak()
	all := []*contender{w.top}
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
		onMKL := work
		if kept >= 20 {
			onMKL.runs = 1 // which is so long that a cold start doesn't show
		}
		l := level{kept, m.edges, s.library(work.onMillrace(path)), s.peer("MKL", "mkl-pruned", onMKL.args(m, path)...).slow()}
		w.levels, all = append(w.levels, l), append(all, l.now, l.mkl)
	}
	if err := race(ctx, s.rounds, all...); err != nil {
		return err
	}
	for _, l := range w.levels {
		if err = errors.Join(err, sameSums(1e-4, l.now, l.mkl)); l.kept == 10 {
			err = errors.Join(err, sameSums(1e-4, l.now, w.dense...))
		}
	}
	return err
}

func (w *sweep) chart() *chart.Chart {
	c := &chart.Chart{Title: fmt.Sprintf("Three layers %d wide, on %d rows", w.width, w.rows), YLabel: "Milliseconds", BySparsity: true}
	for _, l := range w.levels {
		for _, e := range ran(l.now, l.mkl) {
			c.Add(title(e), l.kept, milliseconds(e).median())
		}
		for _, e := range ran(w.dense...) {
			c.Add(title(e)+", dense", l.kept, milliseconds(e).median())
		}
	}
	return c
}
