package collectives

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// A trigger is a context whose deadline passes when the test says so, since
// ranks on a loaded machine can't be relied on to arrive by any set time.
type trigger struct{ context.Context }

func (t trigger) Err() error {
	if t.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// A journal keeps the messages that are logged.
type journal struct {
	slog.Handler
	mu       sync.Mutex
	messages []string
}

func (*journal) Enabled(context.Context, slog.Level) bool { return true }

func (j *journal) Handle(_ context.Context, r slog.Record) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.messages = append(j.messages, r.Message)
	return nil
}

func (j *journal) has(pattern string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.messages, regexp.MustCompile(pattern).MatchString)
}

func TestDeadlines(t *testing.T) {
	patient := func(s *settings) { s.censusTime = patience }
	everywhere(t, 8,
		scenario{name: "absent rank", run: absentRank, options: []Option{patient}},
		scenario{name: "crossed keys", run: crossedKeys, options: []Option{patient, func(s *settings) {
			s.stall, s.logger = 20*time.Millisecond, slog.New(new(journal))
		}}},
		scenario{name: "operations", run: everyOperation(5), options: []Option{tiny}},
	)
}

func absentRank(ctx context.Context, t *testing.T, g *Group) {
	if g.Rank() == 5 {
		return
	}
	present, err := g.Sub("present", 0, 1, 2, 3, 4, 6, 7)
	require.NoError(t, err)
	limited, expire := context.WithTimeout(ctx, patience)
	defer expire()
	result := background(func() error { return AllReduce(trigger{limited}, g.Key("loss"), []int{1}, Sum) })
	awaitPending(t, g, 1)
	barrier(ctx, t, present)
	if g.Rank() != 2 { // which learns from the others
		expire()
	}
	err = result()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Equal(t, []int{5}, as[*DeadlineError](t, err).Missing)
	require.ErrorContains(t, err, `deadline exceeded on key "loss": rank 5 did not arrive`)
}

// crossedKeys has rank 0 run A then B, and rank 1 B then A.
func crossedKeys(ctx context.Context, t *testing.T, g *Group) {
	if g.Rank() > 1 {
		return
	}
	pair, err := g.Sub("pair", 0, 1)
	require.NoError(t, err)
	own, other := "AB"[g.Rank():][:1], "BA"[g.Rank():][:1]
	// A warning comes only once, and may come before the peer has begun its call.
	// So the call to be explained is a second one, which begins after both have.
	first := background(func() error { return Barrier(ctx, pair.Key(own)) })
	awaitPending(t, g, 1)
	barrier(ctx, t, pair)
	probe := background(func() error { return Barrier(ctx, pair.Key(own+own)) })

	want := fmt.Sprintf(`^rank %d has waited .* in Barrier\(\) on key "%s" of group "world/pair": `+
		`rank %d did not arrive; rank %[3]d is waiting in .*Barrier\(\) on key "%[4]s"`, g.Rank(), own+own, 1-g.Rank(), other)
	log := g.ch.logger.Handler().(*journal)
	require.Eventually(t, func() bool { return log.has(want) }, patience, time.Millisecond)

	barrier(ctx, t, pair)
	require.NoError(t, errors.Join(Barrier(ctx, pair.Key(other)), Barrier(ctx, pair.Key(other+other))))
	require.NoError(t, errors.Join(first(), probe()))
}

func TestStallIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := new(journal)
		require.NoError(t, Run(t.Context(), 2, func(ctx context.Context, g *Group) error {
			if g.Rank() == 1 {
				idle := background(func() error { _, _, err := Recv[int](ctx, g.Key("idle"), AnyRank); return err })
				time.Sleep(time.Minute)
				require.NoError(t, Send(ctx, g.Key("idle"), 1, []int{1}))
				require.NoError(t, idle())
			}
			return Barrier(ctx, g.Key("k"))
		}, WithStallWarning(5*time.Second), WithLogger(slog.New(log))))
		require.Equal(t, []string{`rank 0 has waited 5s in Barrier() on key "k": rank 1 did not arrive`}, log.messages)
	})
}

// A deadLink loses every frame.
type deadLink struct{ transport.Link }

func (deadLink) Send(transport.Frame) {}

func TestStalledReceivesSayWhereTheirSendersAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := new(journal)
		s := simulate(t.Context(), 5, nil, WithStallWarning(5*time.Second), WithLogger(slog.New(log)))
		defer s.close()
		s.nodes[1].stopped.Store(true) // which is rank 3 of the group
		s.each(func(world *Group) {
			g, err := world.Sub("g", 4, 3, 2, 1, 0)
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, _, err = Recv[int](ctx, g.Key("k"), map[int]int{0: 1, 2: 1, 1: 3, 4: 4}[g.Rank()])
			require.ErrorIs(t, err, context.DeadlineExceeded)
		})
		from := func(rank int) string { return fmt.Sprintf(`Recv(int, from %d) on key "k" of group "world/g"`, rank) }
		log.mu.Lock()
		defer log.mu.Unlock()
		require.ElementsMatch(t, []string{
			"rank 0 has waited 5s in " + from(1) + ": rank 1 did not arrive; rank 1 is waiting in " + from(3),
			"rank 2 has waited 5s in " + from(1) + ": rank 1 did not arrive; rank 1 is waiting in " + from(3),
			"rank 1 has waited 5s in " + from(3) + ": rank 3 did not arrive; rank 3 did not answer, and may be stopped or dead",
			"rank 4 has waited 5s in " + from(4) + ": rank 4 did not arrive; rank 4 is waiting in " + from(4),
		}, log.messages)
	})
}

func TestDeadlineWithSilentRank(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ch := newChannel(0, 2, newSettings(nil))
		g, start := ch.start(transport.Endpoint{Link: func(int) transport.Link { return deadLink{transport.Local(nil)} }}), time.Now()
		defer g.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := as[*DeadlineError](t, Barrier(ctx, g.Key("k")))
		require.Equal(t, []int{1}, err.Silent)
		require.ErrorContains(t, err, "rank 1 did not answer")
		require.Equal(t, time.Second+ch.censusTime, time.Since(start))

		_, _, recvErr := Recv[int](ctx, g.Key("k"), 1)
		require.Equal(t, []int{1}, as[*DeadlineError](t, recvErr).Missing)
	})
}

func TestWaitingForClosedRankFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, Run(t.Context(), 5, func(ctx context.Context, g *Group) error {
			if g.Rank() != 3 {
				require.ErrorContains(t, Barrier(ctx, g.Key("k")), "the channel is closed on rank 3")
			}
			return nil
		}))
	})
}
