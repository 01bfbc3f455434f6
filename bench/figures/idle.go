package main

import (
	"context"
	"errors"
)

// waiting measures a rank that waits in Recv: how soon it serves an atomic, and how much of a core it uses.
func waiting(ctx context.Context, s *session) error {
	heats, err := s.raceTrials(ctx, false, []trial{at("atomic_alone", 0, 5), at("atomic_in_a_row", 0, 51)}, inC, inMPI)
	if err != nil {
		return err
	}
	add := s.table("atomics", 2, "An atomic, µs", "MPI", "C", inMPI.name, "Time ÷ C's")
	for i, name := range []string{"Alone", "In a row"} {
		for _, h := range heats {
			c, ours := figures(h.sides[0].inCase(i)), figures(h.sides[1].inCase(i))
			add(name, mpiTitles[h.mpi], c.String(), ours.String(), ratioOf(ours, c).String())
		}
	}
	if heats, err = s.raceTrials(ctx, false, []trial{at("idle_recv", 0, 300), at("idle_recv_window", 0, 300)}, inMPI); err != nil {
		return err
	}
	add = s.table("shares", 1, "Share of a core", "With no window", "With a window open")
	for _, h := range heats {
		add(mpiTitles[h.mpi], figures(h.sides[0].inCase(0)).share(), figures(h.sides[0].inCase(1)).share())
	}
	return nil
}

// idle measures what an open channel costs a process that sleeps.
func idle(ctx context.Context, s *session) error {
	add := s.table("shares", 1, "The other rank", "Share of a core")
	measure := func(where string, twoHosts bool) error {
		heats, err := s.raceTrials(ctx, twoHosts, []trial{at("idle_sleep", 0, 400)}, inChannel)
		if err != nil {
			return err
		}
		for _, h := range heats {
			add(where+", with "+mpiTitles[h.mpi], figures(h.sides[0]).share())
		}
		return nil
	}
	if err := measure("On the same host", false); err != nil {
		return err
	}
	err := measure("On another host", true)
	if lack, ok := errors.AsType[needs](err); ok {
		s.note("Two hosts were not measured: that %s.", lack)
		return nil
	}
	return err
}
