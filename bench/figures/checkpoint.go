package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

func init() { register(section{name: "checkpoint", place: 230, rounds: 3, measure: checkpoint}) }

// checkpoint times whole runs with a checkpoint and without.
func checkpoint(ctx context.Context, s *session) error {
	network, inputs := s.scratchFile("network.safetensors"), s.scratchFile("inputs.safetensors")
	if err := command(ctx, "generate", "network", "--neurons=1024", "--layers=8", "--pattern=random", "--out", network); err != nil {
		return err
	}
	if err := command(ctx, "generate", "inputs", "--neurons=1024", "--rows", fmt.Sprint(s.scaled(60000)), "--out", inputs); err != nil {
		return err
	}
	results := s.scratchFile("results")
	var size int64
	infer := func(name string, more ...string) *contender[time.Duration] {
		args := append([]string{"infer", "--device=cpu", "--threads", fmt.Sprint(threads),
			"--network", network, "--input", inputs, "--output", filepath.Join(results, "out.npy")}, more...)
		return &contender[time.Duration]{name: name, run: func(ctx context.Context) (time.Duration, error) {
			if err := os.Mkdir(results, 0o777); err != nil {
				return 0, err
			}
			defer os.RemoveAll(results) // or the next run would resume
			start := time.Now()
			err := command(ctx, args...)
			took := time.Since(start)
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
	add(figure(float64(size)/1e6), figure(without.median(time.Duration.Seconds)), figure(with.median(time.Duration.Seconds)))
	return nil
}
