package main

import (
	"context"
	"fmt"
)

// A besideC is a section that runs each trial on each MPI, in C and on some other sides.
type besideC struct {
	twoHosts bool
	sides    []side
	trials   []trial
}

var (
	binding = besideC{sides: []side{inMPI}, trials: []trial{
		at("latency", 8, 100000).shownAs("Ping-pong of 8 bytes, with package `mpi`"),
		at("latency", mib, 300).shownAs("The same with 1 MiB"),
		at("bw", 8, 2000), at("bw", mib, 10),
		at("bw_persistent", 8, 4000),
		at("put_latency", mib, 1000),
		at("get_bw", mib, 10),
		at("barrier", 0, 50000),
		at("allreduce", 8, 50000), at("allreduce", mib, 200),
	}}
	bindingViews = besideC{sides: []side{{name: inMPI.name, program: "views"}}, trials: []trial{
		at("latency_view", mib, 300), at("write_all", mib, 50),
	}}
	bindingRest = besideC{sides: []side{inMPI}, trials: []trial{
		at("latency", 16*mib, 40),
		at("latency_mt", 8, 500), // few: C threads that share a core can take milliseconds each
		at("put_latency", 8, 100000),
		at("bibw", 8, 3000), at("bibw", mib, 20),
		at("bcast", 8, 100000), at("bcast", mib, 500),
		at("reduce", 8, 100000), at("reduce", mib, 500),
		at("allgather", 8, 100000), at("allgather", mib, 500),
		at("alltoall", 8, 100000), at("alltoall", mib, 500),
		at("reduce_scatter", 8, 100000), at("reduce_scatter", mib, 500),
	}}
	channelOnOneHost = besideC{sides: []side{inChannel, inShared}, trials: []trial{
		at("allreduce", 8, 50000),
		at("allreduce", mib, 300).shownAs("The channel's AllReduce of 1 MiB, on one host"),
		at("allreduce", 16*mib, 15),
	}}
	channelOnTwoHosts = besideC{twoHosts: true, sides: []side{inChannel}, trials: []trial{
		at("allreduce", 8, 3000),
		at("allreduce", mib, 100).shownAs("The channel's AllReduce of 1 MiB, between two test hosts"),
		at("allreduce", 16*mib, 8), at("allreduce", 64*mib, 3), at("bw", 4*mib, 2),
		at("bcast", mib, 100), at("reduce", mib, 100), at("allgather", mib, 50), at("alltoall", mib, 50), at("reduce_scatter", mib, 100),
	}}
)

// measure fills the slot "times". A headline is about the first side, on the MPI where it fares worse.
func (b besideC) measure(ctx context.Context, s *session) error {
	launchers, err := s.launchers(ctx, b.twoHosts)
	if err != nil {
		return err
	}
	titles := []string{"Benchmark", "Size", "MPI", "C"}
	for _, other := range b.sides {
		titles = append(titles, other.name, "Time ÷ C's")
	}
	add := s.table("times", 3, titles...)
	for _, t := range b.trials {
		unit := "µs"
		if t.isBandwidth() {
			unit = "MB/s"
		}
		worst, worstMPI := 0.0, ""
		for _, l := range launchers {
			all, err := s.measure(ctx, l, t, append([]side{inC}, b.sides...)...)
			if err != nil {
				return err
			}
			c := all[0].average(t.most)
			cells := []string{"`" + t.name + "`, " + unit, byteSize(t.most), mpiTitles[l.Name], figure(c)}
			for i, other := range all[1:] {
				ratio := other.average(t.most) / c
				if t.isBandwidth() {
					ratio = 1 / ratio
				}
				if i == 0 && ratio > worst {
					worst, worstMPI = ratio, mpiTitles[l.Name]
				}
				cells = append(cells, figure(other.average(t.most)), fmt.Sprintf("%.2f", ratio))
			}
			add(cells...)
		}
		if t.headline != "" {
			s.headline(t.headline, "C on "+worstMPI, 1/worst)
		}
	}
	return nil
}
