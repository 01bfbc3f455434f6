package main

// A trial is one benchmark over some sizes, which C and each contender run in turn.
type trial struct {
	name        string
	least, most int // bytes
	iterations  int
	contenders  []contender
}

// A contender is a way to run "millrace bench".
type contender struct {
	name  string
	flags []string
}

var (
	binding = contender{"mpi", nil}
	channel = contender{"channel", []string{"--api", "channel"}}
	shared  = contender{"shared", []string{"--api", "channel", "--shared"}}

	bindingOnly = []contender{binding}
	everyLayer  = []contender{binding, channel, shared}
)

const mib = 1 << 20

func at(name string, size, iterations int, contenders []contender) trial {
	return trial{name, size, size, iterations, contenders}
}

// trials are the rows of the table. Each launch measures for 50 ms or more.
var trials = []trial{
	at("latency", 8, 200000, bindingOnly),
	at("latency", mib, 1000, bindingOnly),
	at("latency", 16*mib, 40, bindingOnly),
	at("latency_mt", 8, 500, bindingOnly), // few: C threads that share a core can take milliseconds each
	at("bw", 8, 5000, bindingOnly),
	at("bw", mib, 20, bindingOnly),
	at("bibw", 8, 3000, bindingOnly),
	at("bibw", mib, 20, bindingOnly),
	at("barrier", 0, 100000, bindingOnly),
	at("bcast", 8, 100000, bindingOnly),
	at("bcast", mib, 500, bindingOnly),
	at("reduce", 8, 100000, bindingOnly),
	at("reduce", mib, 500, bindingOnly),
	at("allgather", 8, 100000, bindingOnly),
	at("allgather", mib, 500, bindingOnly),
	at("alltoall", 8, 100000, bindingOnly),
	at("alltoall", mib, 500, bindingOnly),
	at("reduce_scatter", 8, 100000, bindingOnly),
	at("reduce_scatter", mib, 500, bindingOnly),
	at("allreduce", 8, 100000, []contender{binding, channel}),
	at("allreduce", mib, 500, everyLayer),
	at("allreduce", 16*mib, 20, everyLayer),
	at("allreduce", 64*mib, 10, everyLayer),
}

// sweeps are plotted.
var sweeps = []trial{
	{"latency", 1, 4 * mib, 300, []contender{binding, channel}},
	{"allreduce", 4, 4 * mib, 200, everyLayer},
}
