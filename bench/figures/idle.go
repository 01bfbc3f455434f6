package main

import (
	"context"
	"errors"
	"os/exec"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// idle measures what an open channel costs a process that sleeps.
func idle(ctx context.Context, s *session) error {
	local, err := s.launchers(ctx, false)
	if err != nil {
		return err
	}
	remote, err := s.launchers(ctx, true)
	if lack, ok := errors.AsType[needs](err); ok {
		s.note("Two hosts were not measured: that %s.", lack)
	} else if err != nil {
		return err
	}
	var all []*contender
	enter := func(where string, launchers []launch.Launcher) {
		for _, l := range launchers {
			all = append(all, launched(where+", with "+mpiTitles[l.Name], func(ctx context.Context) *exec.Cmd { return l.Command(ctx, 2, built+"idle") }))
		}
	}
	enter("On the same host", local)
	enter("On another host", remote)
	if err := race(ctx, s.rounds, all...); err != nil {
		return err
	}
	add := s.table("shares", 1, "The other rank", "Share of a core")
	for _, c := range all {
		add(c.name, percent(c.median(func(r result) float64 { return r.Busy })))
	}
	return nil
}
