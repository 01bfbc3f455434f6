package vars

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// A rank is one of three that each run a server.
type rank struct {
	*testing.T
	ctx    context.Context
	group  *collectives.Group
	me     int
	server *Server
	client *Client
}

var scenarios = []struct {
	name string
	run  func(rank)
}{
	{"fan-in", fanIn},
	{"waiting fetches", waitingFetches},
	{"gather", gatherFromOwners},
	{"push", pushRounds},
	{"push rows", pushRows},
	{"failed requests", failedRequests},
	{"two servers", twoServers},
	{"shutdown", shutdown},
	{"stalled push", stalledPush},
	{"many pushes", manyPushes},
	{"push then collect", pushThenCollect},
	{"cancelled fetch", cancelledFetch},
	{"look-ups", lookups},
	{"wrong look-ups", wrongLookups},
	{"unfinished look-ups", unfinishedLookups},
}

func runScenarios(ctx context.Context, t *testing.T, g *collectives.Group) {
	for _, s := range scenarios {
		server, err := NewServer(g, s.name)
		require.NoError(t, err)
		r := rank{t, ctx, g, g.Rank(), server, NewClient(g, s.name)}
		s.run(r)
		r.barrier()
		require.NoError(t, server.Shutdown(ctx))
		r.eventually(func() bool { return len(g.Pending()) == 0 })
	}
}

func TestInProcess(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	require.NoError(t, collectives.Run(t.Context(), 3, func(ctx context.Context, g *collectives.Group) error {
		runScenarios(ctx, t, g)
		return nil
	}))
}

func TestOverMPI(t *testing.T) {
	mpitest.Run(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		for _, option := range []collectives.Option{nil, collectives.WithSharedMemory(0)} {
			g, err := collectives.Open(world, option)
			require.NoError(t, err)
			runScenarios(ctx, t, g)
			require.NoError(t, g.Close())
		}
	})
}

func (r rank) barrier() { require.NoError(r, collectives.Barrier(r.ctx, r.group.Key("barrier"))) }

func (r rank) eventually(condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, time.Minute, time.Millisecond)
}

// awaitServer waits for a condition on the server's state.
func (r rank) awaitServer(condition func(*Server) bool) {
	r.Helper()
	r.eventually(func() bool {
		r.server.mu.Lock()
		defer r.server.mu.Unlock()
		return condition(r.server)
	})
}

func (r rank) publish(name string, fanIn int, data ...float32) *Publication {
	p, err := Publish(r.server, name, data, fanIn)
	require.NoError(r, err)
	return p
}

func (r rank) fetches(owner int, name string, want ...float32) {
	got, err := Fetch[float32](r.ctx, r.client, owner, name)
	require.NoError(r, err)
	require.True(r, slices.Equal(want, got))
}

func (r rank) fetchLater(ctx context.Context, owner int, name string) <-chan error {
	result := make(chan error, 1)
	go func() { _, err := Fetch[float32](ctx, r.client, owner, name); result <- err }()
	return result
}

func (r rank) cancelled() context.Context {
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	return ctx
}

func fanIn(r rank) {
	want := slices.Repeat([]float32{1, 2, 3}, 200_000)
	var p *Publication
	switch r.me {
	case 0:
		r.awaitServer(func(s *Server) bool { return len(s.fetches["w"]) == 1 })
		data := slices.Clone(want)
		p = r.publish("w", 2, data...)
		clear(data)
	case 1:
		r.fetches(0, "w", want...)
		r.fetches(0, "w", want...)
		r.fetches(0, "w", want...) // its reply follows the second confirmation
	}
	r.barrier()
	if r.me == 0 {
		require.ErrorContains(r, p.Wait(r.cancelled()), "1 of 2 ranks have fetched it [1]")
		_, err := Publish(r.server, "w", want, 1)
		require.ErrorContains(r, err, "published already")
	}
	r.barrier()
	switch r.me {
	case 0:
		require.NoError(r, p.Wait(r.ctx))
		<-p.Done()
		p = r.publish("w", 1, 4)
		p.Withdraw()
		require.ErrorIs(r, p.Wait(r.ctx), ErrWithdrawn)
		r.awaitServer(func(s *Server) bool { return len(s.published) == 0 })
	case 2:
		r.fetches(0, "w", want...)
	}
}

func waitingFetches(r rank) {
	const n = 300
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	var waiting []<-chan error
	for i := range n {
		waiting = append(waiting, r.fetchLater(ctx, (r.me+1)%3, fmt.Sprint("never", i)))
	}
	r.awaitServer(func(s *Server) bool { return len(s.fetches) >= n })
	r.publish("ready", 0, 5)
	r.fetches((r.me+1)%3, "ready", 5)
	r.barrier()
	cancel()
	for _, result := range waiting {
		require.ErrorIs(r, <-result, context.Canceled)
	}
	r.awaitServer(func(s *Server) bool { return len(s.fetches) == 0 })
}

func gatherFromOwners(r rank) {
	rowsOf := func(owner int) Rows[float64] { return Rows[float64]{10, []int{9, owner}, []float64{1, 2, 3, 4}} }
	p, err := PublishRows(r.server, "table", rowsOf(r.me), 3)
	require.NoError(r, err)
	tables, err := GatherRows[float64](r.ctx, r.client, []int{2, 0, 1}, "table")
	require.NoError(r, err)
	require.Equal(r, []Rows[float64]{rowsOf(2), rowsOf(0), rowsOf(1)}, tables)
	require.NoError(r, p.Wait(r.ctx))

	if r.me == 1 {
		_, err = Publish(r.server, "v", []int8{1}, 0)
		require.NoError(r, err)
	} else {
		r.publish("v", 0, float32(r.me))
	}
	values, err := Gather[float32](r.ctx, r.client, []int{0, 1, 2}, "v")
	require.Equal(r, [][]float32{{0}, nil, {2}}, values)
	var failed *OwnerError
	require.ErrorAs(r, err, &failed)
	require.Equal(r, 1, failed.Owner)
	require.EqualError(r, err, `variable "v" of rank 1: it holds dense int8, and not dense float32`)
}

// pushRounds lets rank 1 run a round ahead of rank 2.
func pushRounds(r rank) {
	if r.me == 1 {
		require.NoError(r, Push(r.ctx, r.client, 0, "g", []float32{1, 2}))
	}
	r.barrier()
	if r.me == 0 {
		r.awaitServer(func(s *Server) bool { return len(s.inboxes["g"].waiting) == 1 })
		_, err := Collect[float32](r.cancelled(), r.server, "g", 2, collectives.Sum)
		require.ErrorContains(r, err, "1 of 2 ranks have pushed [1]")
		r.publish("go", 0)
		for _, round := range []struct {
			op   collectives.Op
			want []float32
		}{{collectives.Sum, []float32{4, 6}}, {collectives.Mean, []float32{20, 30}}} {
			got, err := Collect[float32](r.ctx, r.server, "g", 2, round.op)
			require.NoError(r, err)
			require.Equal(r, round.want, got)
		}
		r.awaitServer(func(s *Server) bool { return len(s.inboxes) == 0 })
		return
	}
	if r.me == 2 {
		r.fetches(0, "go")
		require.NoError(r, Push(r.ctx, r.client, 0, "g", []float32{3, 4}))
	}
	require.NoError(r, Push(r.ctx, r.client, 0, "g", [][]float32{1: {10, 20}, 2: {30, 40}}[r.me]))
}

func pushRows(r rank) {
	require.NoError(r, PushRows(r.ctx, r.client, 2, "g", []Rows[float32]{
		{Height: 8},
		{8, []int{7, 1, 7}, []float32{3, 3, 6, 9, 3, 0}},
		{8, []int{1, 0}, []float32{3, 3, 0, 6}},
	}[r.me]))
	if r.me == 2 {
		mean, err := CollectRows[float32](r.ctx, r.server, "g", 3, collectives.Mean)
		require.NoError(r, err)
		require.Equal(r, Rows[float32]{8, []int{0, 1, 7}, []float32{0, 2, 3, 4, 2, 1}}, mean)
	}
}

func failedRequests(r rank) {
	for _, c := range []struct {
		want string
		err  error
	}{
		{"row 3 is outside 0..2", PushRows(r.ctx, r.client, 0, "g", Rows[int]{3, []int{3}, []int{1}})},
		{"3 values don't divide into 2 rows", PushRows(r.ctx, r.client, 0, "g", Rows[int]{3, []int{0, 1}, []int{1, 2, 3}})},
		{"destination 7 is outside 0..2", Push(r.ctx, r.client, 7, "g", []int{1})},
		{"the fan-in 4 is outside 0..3", second(Publish(r.server, "w", []int{1}, 4))},
		{"must be sum or mean", second(Collect[int](r.ctx, r.server, "g", 1, collectives.Max))},
		{"already runs a variable server", second(NewServer(r.group, r.server.name))},
	} {
		require.ErrorContains(r, c.err, c.want)
	}
	dense := func() error { return second(Collect[int](r.ctx, r.server, "g", 3, collectives.Sum)) }
	require.NoError(r, Push(r.ctx, r.client, 0, "g", make([]int, 1+r.me/2)))
	if r.me == 0 {
		require.ErrorContains(r, dense(), "rank 0 pushed 1 values, but rank 2 pushed 2")
	}
	require.NoError(r, PushRows(r.ctx, r.client, 0, "g", Rows[int]{5 + r.me/2, []int{0}, []int{1}}))
	if r.me == 0 {
		require.ErrorContains(r, second(CollectRows[int](r.ctx, r.server, "g", 3, collectives.Sum)), "rank 2 of a 6 × 1 one")
	}
	require.NoError(r, Push(r.ctx, r.client, 0, "g", []uint{1}))
	if r.me == 0 {
		require.ErrorContains(r, dense(), "rank 0 pushed dense uint, and not dense int")
	}
	require.NoError(r, Push(r.ctx, r.client, 0, "g", []int{1}))
	if r.me == 0 {
		require.NoError(r, dense())
	}
}

func second[T any](_ T, err error) error { return err }

func twoServers(r rank) {
	other, err := NewServer(r.group, "other")
	require.NoError(r, err)
	_, err = Publish(other, "w", []float32{2}, 0)
	require.NoError(r, err)
	r.publish("w", 0, 1)
	s := r
	s.client = NewClient(r.group, "other")
	s.fetches(0, "w", 2)
	r.barrier()
	require.NoError(r, other.Shutdown(r.ctx))
	r.fetches(0, "w", 1)
}

func shutdown(r rank) {
	switch r.me {
	case 0:
		p := r.publish("unwanted", 1)
		collected := make(chan error)
		go func() { collected <- second(Collect[int](r.ctx, r.server, "g", 2, collectives.Sum)) }()
		r.awaitServer(func(s *Server) bool {
			in := s.inboxes["g"]
			return len(s.fetches) == 1 && in != nil && len(in.round) == 1 && len(in.waiting) == 1 && len(in.collectors) == 1
		})
		require.NoError(r, r.server.Shutdown(r.ctx))
		require.ErrorIs(r, p.Wait(r.ctx), ErrStopped)
		require.ErrorIs(r, <-collected, ErrStopped)
		require.ErrorIs(r, second(Publish(r.server, "w", []int{1}, 1)), ErrStopped)
	case 1:
		require.ErrorIs(r, <-r.fetchLater(r.ctx, 0, "never"), ErrStopped)
	case 2:
		require.NoError(r, Push(r.ctx, r.client, 0, "g", []int{1}))
		require.ErrorIs(r, Push(r.ctx, r.client, 0, "g", []int{1}), ErrStopped)
	}
	require.ErrorIs(r, <-r.fetchLater(r.ctx, 0, "later"), ErrStopped)
	require.ErrorIs(r, Push(r.ctx, r.client, 0, "later", make([]int, 1<<18)), ErrStopped)

	r.barrier()
	if r.me == 0 {
		var err error
		r.server, err = NewServer(r.group, r.server.name)
		require.NoError(r, err)
		defer func() { require.NoError(r, r.server.Shutdown(r.ctx)) }()
		r.publish("w", 0, 8)
	}
	r.barrier()
	r.fetches(0, "w", 8)
	r.barrier()
}
