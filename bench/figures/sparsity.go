package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
)

// A level is one model of a sweep, and the contenders whose time depends on its sparsity.
type level struct {
	kept, edges int
	now, mkl    *contender
}

// A sweep is models of one width. The dense peers take as long on any of them, and run that which is 90% pruned.
type sweep struct {
	width, rows, runs int
	levels            []level
	dense             []*contender
	top               *contender
}

// sparsity runs unstructured models, from dense to 98% pruned.
func sparsity(ctx context.Context, s *session) error {
	add := s.table("times", 2, "Width", "Pruned", "Milliseconds", "Share of peak", "MKL, sparse", "OpenBLAS, dense", "ONNX Runtime, dense")
	for _, w := range []sweep{{width: 1024, rows: 2048, runs: 9}, {width: 4096, rows: 512, runs: 3}} {
		if s.quick {
			w.rows /= 4
		}
		if err := w.measure(ctx, s); err != nil {
			return err
		}
		for _, l := range w.levels {
			cells := []string{fmt.Sprint(w.width), fmt.Sprint(100-l.kept, "%"), figure(milliseconds(l.now)), s.shareOfPeak(float64(l.edges*w.rows), l.now, w.top)}
			add(append(cells, ratio(l.mkl, l.now), ratio(w.dense[0], l.now), ratio(w.dense[1], l.now))...)
		}
		if w.width == 4096 {
			w.headlines(s)
			if err := s.plot("plot", "sparsity.svg", "Time against sparsity", w.chart()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *sweep) measure(ctx context.Context, s *session) error {
	work, err := s.newWorkload(ctx, w.rows, w.width, w.runs)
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
		l := level{kept, m.edges, s.peer("Millrace", "millrace", work.args(m, path)...), s.peer("MKL", "mkl-pruned", work.args(m, path)...)}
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
			c.Add(title(e), l.kept, milliseconds(e))
		}
		for _, e := range ran(w.dense...) {
			c.Add(title(e)+", dense", l.kept, milliseconds(e))
		}
	}
	return c
}

// headlines are against the faster of the dense peers.
func (w *sweep) headlines(s *session) {
	dense := ran(w.dense...)
	for _, l := range w.levels {
		if len(dense) > 0 && (l.kept == 50 || l.kept == 10) {
			best := slices.MinFunc(dense, func(a, b *contender) int { return cmp.Compare(seconds(a), seconds(b)) })
			s.headline(fmt.Sprintf("Layers %d wide, %d%% pruned at random", w.width, 100-l.kept), title(best)+", dense", seconds(best)/seconds(l.now))
		}
	}
}

// ratio returns a cell for a peer's time over that of plain, which is empty if the peer did not run.
func ratio(peer, plain *contender) string {
	if peer.results == nil {
		return ""
	}
	return figure(seconds(peer) / seconds(plain))
}
