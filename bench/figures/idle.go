package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

func init() { register(section{name: "idle", place: 160, rounds: 3, measure: idle}) }

// idle measures what an open channel costs a process that sleeps.
func idle(ctx context.Context, s *session) error {
	local, err := s.oneHost()
	if err != nil {
		return err
	}
	remote, err := s.twoHosts(ctx)
	if lack, ok := errors.AsType[needs](err); ok {
		s.note("Two hosts were not measured: that %s.", lack)
	} else if err != nil {
		return err
	}
	var all []*contender[float64]
	enter := func(where string, launchers []launch.Launcher) {
		for _, l := range launchers {
			all = append(all, &contender[float64]{name: where + ", with " + mpiTitles[l.Name], run: func(ctx context.Context) (share float64, err error) {
				out, err := output(l.Command(ctx, 2, built+"idle"))
				if err == nil {
					_, err = fmt.Sscan(string(out), &share)
				}
				return share, err
			}})
		}
	}
	enter("On the same host", local)
	enter("On another host", remote)
	if err := race(ctx, s.rounds, all...); err != nil {
		return err
	}
	add := s.table("shares", 1, "The other rank", "Share of a core")
	for _, c := range all {
		add(c.name, percent(c.median(func(share float64) float64 { return share })))
	}
	return nil
}
