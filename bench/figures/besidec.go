package main

import (
	"context"
)

// A besideC is a table of trials on each MPI, in C and on some other sides.
type besideC struct {
	twoHosts bool
	sides    []side
	trials   []trial
}

// Each trial lasts some tens of milliseconds.
var (
	binding = besideC{sides: []side{inMPI}, trials: []trial{
		at("latency", 8, 40000).shownAs("Ping-pong of 8 bytes, with package `mpi`"),
		at("latency", mib, 150).shownAs("The same with 1 MiB"),
		at("bw", mib, 5),
		at("bw_persistent", 8, 2000),
		at("barrier", 0, 20000),
		at("allreduce", 8, 20000), at("allreduce", mib, 100),
	}}
	bindingRest = besideC{sides: []side{inMPI}, trials: []trial{
		at("bibw", 8, 500),
		at("put_latency", 8, 30000), at("put_latency", mib, 300), at("get_bw", mib, 4),
		at("bcast", 8, 20000), at("bcast", mib, 200),
		at("reduce", 8, 20000), at("reduce", mib, 100),
		at("allgather", 8, 20000), at("allgather", mib, 200),
		at("alltoall", 8, 20000), at("alltoall", mib, 200),
		at("latency_view", mib, 150), at("write_all", mib, 30),
	}}
	channelOnOneHost = besideC{sides: []side{inChannel, inShared}, trials: []trial{
		at("allreduce", 8, 20000),
		at("allreduce", mib, 200).shownAs("The channel's AllReduce of 1 MiB, on one host"),
		at("allreduce", 16*mib, 8),
	}}
	channelOnTwoHosts = besideC{twoHosts: true, sides: []side{inChannel}, trials: []trial{
		at("allreduce", 8, 1500),
		at("allreduce", mib, 60).shownAs("The channel's AllReduce of 1 MiB, between two test hosts"),
		at("bcast", mib, 60), at("reduce", mib, 60), at("allgather", mib, 40), at("alltoall", mib, 40), at("reduce_scatter_block", mib, 40),
		at("bw", mib, 2), at("allreduce", 16*mib, 4),
	}}
)

// measure fills the slot "times". A headline is about the first side, on the MPI where it fares worse.
func (b besideC) measure(ctx context.Context, s *session) error {
	heats, err := s.raceTrials(ctx, b.twoHosts, b.trials, append([]side{inC}, b.sides...)...)
	if err != nil {
		return err
	}
	titles := []string{"Benchmark", "Size", "MPI", "C"}
	for _, other := range b.sides {
		titles = append(titles, other.name, "Time ÷ C's")
	}
	add := s.table("times", 3, titles...)
	for i, t := range b.trials {
		unit := "µs"
		if t.isBandwidth() {
			unit = "MB/s"
		}
		var worst ratio
		var worstMPI string
		for _, h := range heats {
			c := h.sides[0].inCase(i)
			cells := []string{"`" + t.name + "`, " + unit, byteSize(t.bytes), mpiTitles[h.mpi], figures(c).String()}
			for k, other := range h.sides[1:] {
				slowdown := t.slowdown(other.inCase(i), c)
				if k == 0 && (worst == nil || sample(slowdown).median() > sample(worst).median()) {
					worst, worstMPI = slowdown, mpiTitles[h.mpi]
				}
				cells = append(cells, figures(other.inCase(i)).String(), slowdown.String())
			}
			add(cells...)
		}
		if t.headline != "" {
			s.headline(t.headline, "C on "+worstMPI, worst.inverse())
		}
	}
	return nil
}

// packageMPI is the binding's main calls beside C, and its small nonblocking messages beside the floor too.
func packageMPI(ctx context.Context, s *session) error {
	if err := binding.measure(ctx, s); err != nil {
		return err
	}
	t := at("bw", 8, 3000)
	heats, err := s.raceTrials(ctx, false, []trial{t}, inC, atFloor, inMPI)
	if err != nil {
		return err
	}
	add := s.table("floor", 1, "`bw` at 8 B, MB/s", "C", "The floor", inMPI.name, "Time ÷ C's", "Time ÷ the floor's")
	for _, h := range heats {
		c, floor, ours := h.sides[0], h.sides[1], h.sides[2]
		add(mpiTitles[h.mpi], figures(c).String(), figures(floor).String(), figures(ours).String(),
			t.slowdown(ours, c).String(), t.slowdown(ours, floor).String())
	}
	return nil
}
