package vars

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// A table is one that every rank can work out, and that is dealt to some shards row by row.
type table struct{ height, width, shards int }

func (t table) ownerOf(id int) int { return id % t.shards }

func (t table) rows(ids []int) Rows[int32] {
	rows := Rows[int32]{Height: t.height, IDs: ids}
	for _, id := range ids {
		for i := range t.width {
			rows.Values = append(rows.Values, int32(id*t.width+i))
		}
	}
	return rows
}

// publish gives this rank's rows in no order.
func (t table) publish(r rank, name string) *Publication {
	ids := slices.DeleteFunc(rand.New(rand.NewPCG(1, 2)).Perm(t.height), func(id int) bool { return t.ownerOf(id) != r.me })
	p, err := PublishRows(r.server, name, t.rows(ids), 1)
	require.NoError(r, err)
	return p
}

func (t table) looksUp(r rank, name string, ids []int) {
	got, err := Lookup[int32](r.ctx, r.client, t.ownerOf, name, ids)
	require.NoError(r, err)
	require.Equal(r, t.height, got.Height)
	require.True(r, slices.Equal(ids, got.IDs) && slices.Equal(t.rows(ids).Values, got.Values))
}

func lookups(r rank) {
	words, random := table{60000, 3, 3}, rand.New(rand.NewPCG(3, uint64(r.me)))
	if r.me == 0 {
		r.awaitServer(func(s *Server) bool { return len(s.fetches["words"]) == 2 })
	}
	p := words.publish(r, "words")
	words.looksUp(r, "words", []int{0})
	for _, n := range []int{1, 2, 7, 100, 50000} { // the last has too many ids for an eager message
		ids, below := make([]int, n), min(1+random.IntN(3*n), words.height)
		for i := range ids {
			ids[i] = words.height - 1 - random.IntN(max(below, n/2))
		}
		words.looksUp(r, "words", ids)
	}
	none, err := Lookup[int32](r.ctx, r.client, words.ownerOf, "unpublished", nil)
	require.NoError(r, err)
	require.Zero(r, none)
	r.barrier()
	require.ErrorContains(r, p.Wait(r.cancelled()), "0 of 1 ranks have fetched it")
}

func wrongLookups(r rank) {
	words := table{9, 2, 3}
	words.publish(r, "words")
	table{9, 2 + r.me, 3}.publish(r, "uneven")
	r.publish("dense", 0, 1)
	_, err := PublishRows(r.server, "twice", words.rows([]int{3, 0, 3}), 0)
	require.NoError(r, err)
	lookup := func(ownerOf func(int) int, name string, ids ...int) error {
		rows, err := Lookup[int32](r.ctx, r.client, ownerOf, name, ids)
		require.Zero(r, rows)
		return err
	}
	for want, err := range map[string]error{
		`looking up "words": the id -1 is negative`:                        lookup(words.ownerOf, "words", 0, -1),
		`variable "words" of rank 1: row 10 is outside 0..8`:               lookup(words.ownerOf, "words", 0, 1, 10),
		`of rank 2: row 4 is not among the 3 that this rank has published`: lookup(func(int) int { return 2 }, "words", 2, 4),
		`row 5 has the owner 5, which is outside 0..2`:                     lookup(func(id int) int { return id }, "words", 5),
		`a row's owner is nil`:                                             lookup(nil, "words", 5),
		`row 3 was published more than once`:                               lookup(words.ownerOf, "twice", 0, 3),
		`it holds dense float32, and not sparse rows of int32`:             lookup(words.ownerOf, "dense", 0),
		`rank 2 has rows of a 9 × 4 matrix, but rank 0 of a 9 × 2 one`:     lookup(words.ownerOf, "uneven", 2, 0),
		`it holds sparse rows of int32, and not sparse rows of float32`:    second(Lookup[float32](r.ctx, r.client, words.ownerOf, "words", []int{0})),
		`the client is nil`:                                                second(Lookup[int32](r.ctx, nil, words.ownerOf, "words", []int{0})),
	} {
		require.ErrorContains(r, err, want)
	}
	words.looksUp(r, "words", []int{8, 0})
}

// Whenever a look-up ends early, neither side is left with a message or a call.
func unfinishedLookups(r rank) {
	wide := table{1, keyed.Share(r.group), 1} // its row is too long to be sent before it is asked for
	if r.me == 0 {
		wide.publish(r, "wide")
	}
	if r.barrier(); r.me == 1 {
		start := func() message {
			m := message{verb: verbLookup, id: newID(), name: "wide", value: value{form: formOf[int32](true)}}
			require.NoError(r, collectives.Send(r.ctx, r.client.requestKey(), 0, m.encode()))
			return m
		}
		require.Equal(r, replyCancelled, r.client.cancel(0, start()))
		m := start()
		require.NoError(r, collectives.Send(r.ctx, r.client.valuesKey(m), 0, make([]int, 1)))
		r.barrier()
		require.Equal(r, replyDropped, r.client.cancel(0, m))
	} else {
		if r.me == 0 {
			r.eventually(func() bool {
				return slices.ContainsFunc(r.group.Pending(), func(c collectives.Call) bool { return c.Kind == "Send" && c.Length > wide.width/2 })
			})
		}
		r.barrier()
	}

	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	waiting, next := make(chan error), func(int) int { return (r.me + 1) % 3 }
	for _, ctx := range []context.Context{ctx, r.ctx} {
		go func() { waiting <- second(Lookup[int32](ctx, r.client, next, "never", []int{0})) }()
	}
	r.awaitServer(func(s *Server) bool { return len(s.fetches["never"]) == 2 })
	r.barrier()
	cancel()
	require.ErrorIs(r, <-waiting, context.Canceled)
	r.awaitServer(func(s *Server) bool { return len(s.fetches["never"]) == 1 })
	r.barrier()
	require.NoError(r, r.server.Shutdown(r.ctx))
	require.ErrorIs(r, <-waiting, ErrStopped)
	require.ErrorIs(r, second(Lookup[int32](r.ctx, r.client, next, "wide", []int{0})), ErrStopped)
}

// cableBytes returns how many bytes this host has sent and received, by the kernel's count.
func cableBytes(t *testing.T) int {
	devices, err := os.ReadFile("/proc/self/net/dev")
	require.NoError(t, err)
	_, counts, found := strings.Cut(string(devices), "eth0:")
	require.True(t, found)
	const receivedColumn, sentColumn = 0, 8
	total := 0
	for _, column := range []int{receivedColumn, sentColumn} {
		bytes, err := strconv.Atoi(strings.Fields(counts)[column])
		require.NoError(t, err)
		total += bytes
	}
	return total
}

func TestOnlyChosenRowsCrossHosts(t *testing.T) {
	launch.OnHosts(t, 2, 1, func() {
		mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
			g, err := collectives.Open(world)
			require.NoError(t, err)
			server, err := NewServer(g, "s")
			require.NoError(t, err)
			r, words := rank{t, ctx, g, g.Rank(), server, NewClient(g, "s")}, table{4096, 1024, 2}
			words.publish(r, "words")
			if r.barrier(); r.me == 0 {
				// Of the other host's 2,048 rows, 100 are asked for, five times each.
				const chosen = 100 * 1024 * 4
				ids := make([]int, 1000)
				for i := range ids {
					ids[i] = i % 200 * 19
				}
				before := cableBytes(t)
				words.looksUp(r, "words", ids)
				crossed := cableBytes(t) - before
				t.Logf("%d bytes crossed for %d bytes of rows", crossed, chosen)
				require.GreaterOrEqual(t, crossed, chosen)
				require.Less(t, crossed, chosen*5/4)
			}
			r.barrier()
			require.NoError(t, server.Shutdown(ctx))
			require.NoError(t, g.Close())
		})
	})
}
