package bench

// An origin is where a block that a rank receives comes from: it is the sum of that block
// of some ranks' send buffers. With no ranks, the call has no result for this rank.
type origin struct {
	ranks span
	block int
}

// A flow says how many blocks a rank gives to a collective, and where those that it gets come from.
// It sets the lengths of the buffers, and what validation expects in them.
type flow func(rank, ranks int) (sent int, received []origin)

const root = 0

func noFlow(int, int) (int, []origin)        { return 0, nil }
func bcastFlow(int, int) (int, []origin)     { return 1, []origin{{only(root), 0}} }
func allreduceFlow(_, n int) (int, []origin) { return 1, []origin{{span{0, n}, 0}} }
func scanFlow(rank, _ int) (int, []origin)   { return 1, []origin{{span{0, rank + 1}, 0}} }
func exscanFlow(rank, _ int) (int, []origin) { return 1, []origin{{span{0, rank}, 0}} }

func allgatherFlow(_, n int) (int, []origin)        { return 1, fromEach(n, 0) }
func alltoallFlow(rank, n int) (int, []origin)      { return n, fromEach(n, rank) }
func reduceScatterFlow(rank, n int) (int, []origin) { return n, []origin{{span{0, n}, rank}} }

func reduceFlow(rank, n int) (int, []origin) {
	if rank != root {
		return 1, []origin{{}}
	}
	return allreduceFlow(rank, n)
}

func gatherFlow(rank, n int) (int, []origin) {
	if rank != root {
		return 1, nil
	}
	return allgatherFlow(rank, n)
}

func scatterFlow(rank, n int) (int, []origin) {
	received := []origin{{only(root), rank}}
	if rank != root {
		return 0, received
	}
	return n, received
}

func neighborAllgatherFlow(rank, n int) (int, []origin) {
	behind, ahead := neighbors(rank, n)
	return 1, []origin{{only(behind), 0}, {only(ahead), 0}}
}

// In neighborAlltoallFlow a rank sends its first block ahead, and its second behind.
func neighborAlltoallFlow(rank, n int) (int, []origin) {
	behind, ahead := neighbors(rank, n)
	return 2, []origin{{only(behind), 0}, {only(ahead), 1}}
}

// neighbors returns those of a rank in a ring.
func neighbors(rank, n int) (behind, ahead int) { return (rank + n - 1) % n, (rank + 1) % n }

func fromEach(n, block int) []origin {
	origins := make([]origin, n)
	for rank := range origins {
		origins[rank] = origin{only(rank), block}
	}
	return origins
}
