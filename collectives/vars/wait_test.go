package vars

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

func TestWaitsAreSeenAndEndWhenRanksClose(t *testing.T) {
	for name, wait := range map[string]func(context.Context, *Server) error{
		"Collect": func(ctx context.Context, s *Server) error {
			return second(Collect[int](ctx, s, "v", 2, collectives.Sum))
		},
		"Publication.Wait": func(ctx context.Context, s *Server) error {
			p, _ := Publish(s, "v", []int{1}, 2)
			return p.Wait(ctx)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log bytes.Buffer
			require.NoError(t, collectives.Run(t.Context(), 3, func(ctx context.Context, g *collectives.Group) error {
				if g.Rank() > 0 {
					time.Sleep(2 * time.Minute)
					return nil
				}
				s, err := NewServer(g, "s")
				require.NoError(t, err)
				result := make(chan error)
				go func() { result <- wait(ctx, s) }()
				time.Sleep(time.Second)
				require.True(t, slices.ContainsFunc(g.Pending(), func(c collectives.Call) bool { return c.Kind == name }))
				require.ErrorIs(t, <-result, collectives.ErrClosed)
				// The server outlives its other clients.
				require.NoError(t, Push(ctx, NewClient(g, "s"), 0, "own", []int{1}))
				return s.Shutdown(ctx)
			}, collectives.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))
			require.Contains(t, log.String(), "rank 0 has waited 1m0s in "+name+"()")
			require.Contains(t, log.String(), "ranks 0-2 did not arrive")
		})
	}
}

// stalledPush has rank 1 announce a push and send no values, as if it had been stopped.
func stalledPush(r rank) {
	m := message{verb: verbPush, id: newID(), size: 2 << 20, name: "g"}
	if r.me == 1 {
		require.NoError(r, collectives.Send(r.ctx, r.client.requestKey(), 0, m.encode()))
	}
	if r.me == 0 {
		r.awaitServer(func(s *Server) bool { return len(s.transfers) == 1 })
	}
	r.barrier()
	switch r.me {
	case 0:
		require.NoError(r, second(Collect[int](r.ctx, r.server, "g", 1, collectives.Sum)))
	case 2:
		require.NoError(r, Push(r.ctx, r.client, 0, "g", make([]int, 1<<18)))
	}
	if r.barrier(); r.me == 1 {
		require.Equal(r, replyCancelled, r.client.cancel(0, m))
	}
}

// manyPushes offers ten times the budget, to one name and then to many.
func manyPushes(r rank) {
	const pushes = 100
	data := slices.Repeat([]byte{1}, keyed.Share(r.group)/10)
	for _, names := range []int{1, pushes} {
		switch r.me {
		case 0:
			r.awaitServer(func(s *Server) bool {
				known := 0
				for _, in := range s.inboxes {
					known += len(in.round) + len(in.waiting)
				}
				return known == pushes
			})
			r.awaitServer(func(s *Server) bool { return 0 < s.heldInAll && s.heldInAll <= keyed.Share(r.group) })
			for i := pushes - 1; i >= 0; i-- {
				got, err := Collect[byte](r.ctx, r.server, fmt.Sprint(i%names), 1, collectives.Sum)
				require.NoError(r, err)
				require.True(r, bytes.Equal(data, got))
			}
			r.awaitServer(func(s *Server) bool { return len(s.inboxes)+s.heldInAll == 0 })
		case 1:
			var all errgroup.Group
			for i := range pushes {
				all.Go(func() error { return Push(r.ctx, r.client, 0, fmt.Sprint(i%names), data) })
			}
			require.NoError(r, all.Wait())
		}
		r.barrier()
	}
}

// pushThenCollect pushes ten times the budget before the owner collects any of it.
func pushThenCollect(r rank) {
	const names = 20
	dataOf := func(name, rank int) []int32 {
		return slices.Repeat([]int32{int32(name << rank)}, keyed.Share(r.group)/8)
	}
	for name := 0; name < names && (r.me == 1 || r.me == 2); name++ {
		require.NoError(r, Push(r.ctx, r.client, 0, fmt.Sprint(name), dataOf(name, r.me)))
	}
	if r.barrier(); r.me != 0 {
		return
	}
	r.awaitServer(func(s *Server) bool { return s.heldInAll <= 2*keyed.Share(r.group) })
	for name := names - 1; name >= 0; name-- {
		got, err := Collect[int32](r.ctx, r.server, fmt.Sprint(name), 2, collectives.Sum)
		require.NoError(r, err)
		require.True(r, slices.Equal(dataOf(6*name, 0), got), name)
	}
	require.Nil(r, r.server.spill.file)
}

// cancelledFetch has rank 1 ask for a large value and cancel. The value must not be sent.
func cancelledFetch(r rank) {
	r.publish("large", 0, make([]float32, 10*keyed.Share(r.group)/4)...)
	if r.barrier(); r.me == 1 {
		m := message{verb: verbFetch, id: newID(), name: "large"}
		require.NoError(r, collectives.Send(r.ctx, r.client.requestKey(), 0, m.encode()))
		require.Equal(r, replyCancelled, r.client.cancel(0, m))
	}
}

// With no room on disk either, a push past the budget fails, and the server's memory stays bounded.
func TestFullScratchFolder(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_RDWR, 0)
	require.NoError(t, err)
	folder := filepath.Join(t.TempDir(), "scratch")
	t.Setenv("TMPDIR", folder)
	owner := make(chan *Server, 1)
	require.NoError(t, collectives.Run(t.Context(), 2, func(ctx context.Context, g *collectives.Group) error {
		if g.Rank() == 0 {
			s, err := NewServer(g, "s")
			require.NoError(t, err)
			owner <- s
			return errors.Join(collectives.Barrier(ctx, g.Key("end")), s.Shutdown(ctx))
		}
		s, client, data := <-owner, NewClient(g, "s"), slices.Repeat([]byte{1}, keyed.Share(g)*3/4)
		require.NoError(t, Push(ctx, client, 0, "first", data))
		require.ErrorContains(t, Push(ctx, client, 0, "second", data), "no such file or directory; TMPDIR can name another folder")

		s.spill.file, s.spill.extents = full, 1 // an extent keeps it open
		for name := range 20 {
			require.ErrorContains(t, Push(ctx, client, 0, fmt.Sprint(name), data), "no space left on device; TMPDIR")
		}
		s.spill.free(&extent{})
		s.mu.Lock()
		held, inboxes := s.heldInAll, len(s.inboxes)
		s.mu.Unlock()
		require.LessOrEqual(t, held, keyed.Share(g))
		require.Equal(t, 1, inboxes)

		require.NoError(t, os.Mkdir(folder, 0o700))
		require.NoError(t, Push(ctx, client, 0, "second", data))
		for _, name := range []string{"second", "first"} {
			got, err := Collect[byte](ctx, s, name, 1, collectives.Sum)
			require.NoError(t, err)
			require.True(t, bytes.Equal(data, got))
		}
		return collectives.Barrier(ctx, g.Key("end"))
	}))
}
