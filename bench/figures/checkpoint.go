package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// checkpoint times whole runs with a checkpoint and without.
func checkpoint(ctx context.Context, s *session) error {
	network, inputs := s.scratchFile("network.safetensors"), s.scratchFile("inputs.safetensors")
	if err := command(ctx, "generate", "network", "--neurons=1024", "--layers=8", "--pattern=random", "--out", network); err != nil {
		return err
	}
	if err := writeRandomInputs(ctx, inputs, s.scaled(60000)); err != nil {
		return err
	}
	results := s.scratchFile("results")
	var size int64
	infer := func(name string, more ...string) *contender {
		args := append([]string{"infer", "--device=cpu", "--threads", fmt.Sprint(threads),
			"--network", network, "--input", inputs, "--output", filepath.Join(results, "out.npy")}, more...)
		return &contender{name: name, run: func(ctx context.Context) (result, error) {
			if err := os.Mkdir(results, 0o777); err != nil {
				return result{}, err
			}
			defer os.RemoveAll(results) // or the next run would resume
			start := time.Now()
			err := command(ctx, args...)
			took := result{Seconds: time.Since(start).Seconds()}
			if info, err := os.Stat(filepath.Join(results, "millrace.checkpoint")); err == nil {
				size = info.Size()
			}
			return took, err
		}}
	}
	without, with := infer("without"), infer("with", "--checkpoint", results)
	if err := race(ctx, s.rounds, without, with); err != nil {
		return err
	}
	add := s.table("times", 0, "Checkpoint, MB", "Seconds without", "Seconds with")
	add(figure(float64(size)/1e6), seconds(without).String(), seconds(with).String())
	return nil
}
