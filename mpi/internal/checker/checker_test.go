package checker_test

import (
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi/internal/checker"
	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A job is checkers on a virtual clock, whose messages take a tenth of a second.
type job struct {
	t       *testing.T
	now     time.Time
	ranks   []*rank
	printed []string
	failure string
}

type rank struct {
	*checker.Checker
	job     *job
	world   *checker.Log
	inbox   []*letter
	sent    int
	stopped bool

	waits        int
	inCollective bool
	others       []stacks.Goroutine
	pending      []checker.Target
}

type letter struct {
	from    int
	content []byte
	taken   bool
}

func newJob(t *testing.T, size int) *job {
	j := &job{t: t, now: time.Unix(1, 0)}
	for i := range size {
		r := &rank{job: j}
		r.Checker = checker.New(checker.Config{Job: r, Rank: i, Size: size, DeadlockTime: 10 * time.Minute})
		r.world = r.Open(checker.WorldID(0), comm{r}, (i+1)%size)
		j.ranks = append(j.ranks, r)
	}
	return j
}

// run lets some time pass, or less if the job fails.
func (j *job) run(length time.Duration) {
	for end := j.now.Add(length); j.now.Before(end) && j.failure == ""; j.now = j.now.Add(100 * time.Millisecond) {
		inboxes := make([][]*letter, len(j.ranks))
		for i, r := range j.ranks {
			if !r.stopped {
				inboxes[i], r.inbox = r.inbox, nil
			}
		}
		for i, r := range j.ranks {
			for _, l := range inboxes[i] {
				l.taken = true
				require.NoError(j.t, r.Deliver(l.from, l.content))
			}
			if !r.stopped {
				r.Tick(j.now)
			}
		}
	}
}

func (j *job) requireQuiet() {
	require.Empty(j.t, j.failure)
	require.Empty(j.t, j.printed)
}

func (r *rank) Send(to int, content []byte, _ bool) func() bool {
	l := &letter{from: r.Rank, content: content}
	r.job.ranks[to].inbox = append(r.job.ranks[to].inbox, l)
	r.sent++
	return func() bool { return l.taken }
}

func (r *rank) Pending() []checker.Target { return r.pending }
func (r *rank) Print(text string)         { r.job.printed = append(r.job.printed, text) }

func (r *rank) Fail(_ int, text string) bool {
	r.job.failure = text
	return true
}

func (r *rank) Goroutines() []stacks.Goroutine {
	all := slices.Clone(r.others)
	for range r.waits {
		all = append(all, stacks.Goroutine{Place: stacks.Place{Call: "mpi/internal/checker.Recv"}, State: stacks.OnChannel, Main: len(all) == 0})
	}
	if r.inCollective {
		all = append(all, stacks.Goroutine{Place: stacks.Place{Call: "mpi/internal/checker.Collective"}, Main: true})
	}
	return all
}

type comm struct{ rank *rank }

func (c comm) Rank() int                                  { return c.rank.Rank }
func (c comm) Size() int                                  { return c.rank.Size }
func (c comm) InCollective() bool                         { return c.rank.inCollective }
func (comm) Unreceived(int, int) (checker.Envelope, bool) { return checker.Envelope{}, false }

func (r *rank) await(need checker.Need, peer int) (woken func()) {
	r.waits++
	parked := checker.Recv(r.Checker, checker.Target{Log: r.world, Need: need, Peer: peer})
	return func() { r.waits--; parked() }
}

func (r *rank) call(count int) {
	checker.Collective(r.world, &checker.Call{Kind: "Bcast", Element: reflect.TypeFor[int](), Count: count})
}

func (r *rank) join(partial bool) {
	r.inCollective = true
	checker.Collective(r.world, &checker.Call{Kind: "any", Partial: partial})
}

func TestReportOfALargeJobTakesFewMessages(t *testing.T) {
	j := newJob(t, 600)
	for i, r := range j.ranks {
		r.await(checker.Message, (i+1)%len(j.ranks))
	}
	j.run(10 * time.Second)
	require.Len(t, j.printed, 1)
	require.Contains(t, j.printed[0], "ranks 0-599: ")
	require.Equal(t, 3, strings.Count(j.printed[0], "\n")+1, j.printed[0])
	for _, r := range j.ranks {
		require.LessOrEqual(t, r.sent, 4*10, "rank %d", r.Rank) // a few surveys, of eight questions, an ask and an answer
	}
}

func TestCircleEndsOnlyOnceAllAreIdle(t *testing.T) {
	j := newJob(t, 3)
	j.ranks[0].await(checker.Message, 1)
	j.ranks[1].await(checker.Receiver, 1)
	j.run(10 * time.Second)
	require.Len(t, j.printed, 1)
	require.NotContains(t, j.printed[0], "rank 2")
	j.run(time.Hour)
	j.ranks[2].Return()
	j.run(10*time.Minute - time.Second)
	require.Empty(t, j.failure)
	j.run(5 * time.Second)
	require.Contains(t, j.failure, "for 10m0s")
	require.Len(t, j.printed, 1)
}

func TestAnHourOfWaitingIsNoMistake(t *testing.T) {
	for name, arrange := range map[string]func(a, b *rank){
		"a slow rank": func(a, _ *rank) { a.await(checker.Message, 1) },
		"a slow transfer": func(a, b *rank) {
			a.await(checker.Message, checker.Any)
			b.await(checker.Receiver, 0)
		},
		"a slow transfer that its receiver does not wait for": func(a, b *rank) {
			a.pending = []checker.Target{{Log: a.world, Need: checker.Message, Peer: 1}}
			a.await(checker.Receiver, 1)
			b.await(checker.Receiver, 0)
		},
		"a slow transfer outside MPI": func(a, b *rank) {
			a.await(checker.Reply, 1)
			b.await(checker.Reply, 0)
		},
		"a slow collective": func(a, b *rank) {
			a.join(false)
			b.join(false)
		},
		"a goroutine at work": func(a, b *rank) {
			a.others = []stacks.Goroutine{{State: stacks.Running}}
			a.await(checker.Message, 1)
			b.await(checker.Message, 0)
		},
		"a stopped rank": func(a, b *rank) {
			a.await(checker.Message, 1)
			b.await(checker.Message, 0)
			b.stopped = true
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 2)
			arrange(j.ranks[0], j.ranks[1])
			j.run(time.Hour)
			j.requireQuiet()
			require.Less(t, j.ranks[0].sent+j.ranks[1].sent, 100)
		})
	}
}

func TestTimeDoesNotCountWhileAJobIsStopped(t *testing.T) {
	j := newJob(t, 2)
	j.ranks[0].await(checker.Message, 1)
	j.ranks[1].await(checker.Message, 0)
	j.run(9 * time.Minute)
	j.now = j.now.Add(time.Hour)
	j.run(9 * time.Minute)
	require.Empty(t, j.failure)
	j.run(2 * time.Minute)
	require.NotEmpty(t, j.failure)
}

// Rank 2 is still at work. A broadcast could be waiting for it alone, but a barrier needs rank 1 too.
func TestCollectiveInACircle(t *testing.T) {
	for _, partial := range []bool{false, true} {
		j := newJob(t, 3)
		j.ranks[0].join(partial)
		j.ranks[1].await(checker.Message, 0)
		j.run(10 * time.Second)
		require.Equal(t, !partial, len(j.printed) == 1)
	}
}

func TestAnyDisagreementIsFound(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		j := newJob(t, 2+random.IntN(4))
		calls, lengths := 1+random.IntN(2000), 1+random.IntN(400)
		culprit, at := random.IntN(len(j.ranks)), random.IntN(calls)
		if seed%4 == 0 {
			at = -1
		}
		made := make([]int, len(j.ranks))
		for slices.Min(made) < calls && j.failure == "" {
			i := random.IntN(len(j.ranks))
			for end := min(made[i]+random.IntN(500), calls); made[i] < end; made[i]++ {
				if i == culprit && made[i] == at {
					j.ranks[i].call(1000)
				} else {
					j.ranks[i].call(made[i] * made[i] % lengths)
				}
			}
			j.run(100 * time.Millisecond)
		}
		if j.run(2 * time.Second); at < 0 {
			j.requireQuiet()
		} else {
			require.Contains(t, j.failure, "collective number "+strconv.Itoa(at+1)+":", "seed %d", seed)
			require.Contains(t, j.failure, "rank "+strconv.Itoa(culprit)+": mpi/internal/checker.Collective(1000 int)", "seed %d", seed)
		}
	}
}

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestRankFarAheadIsBoundedAndStillChecked(t *testing.T) {
	const calls = 200_000 // each of which is unlike the others
	for _, wrong := range []int{-1, calls / 2} {
		j, before := newJob(t, 2), heapInUse()
		j.ranks[1].stopped = true
		for i := range calls {
			if j.ranks[0].call(i); i%10_000 == 0 {
				j.run(time.Second)
			}
		}
		require.Less(t, heapInUse(), before+16<<20)
		for i := range calls {
			if i == wrong {
				j.ranks[1].call(0)
			} else {
				j.ranks[1].call(i)
			}
		}
		j.ranks[1].stopped = false
		if j.run(5 * time.Second); wrong < 0 {
			j.requireQuiet()
		} else {
			require.Contains(t, j.failure, "too far ahead to say which")
		}
	}
}

func TestFreedCommunicatorsAreForgotten(t *testing.T) {
	j, before := newJob(t, 2), heapInUse()
	for i := range 10_000 {
		for _, r := range j.ranks {
			r.call(1)
			l := r.Open(r.world.Origin(0), comm{r}, 1-r.Rank)
			r.gather(l, 1)
			l.Close()
		}
		if i%500 == 0 {
			j.run(time.Second)
		}
	}
	j.run(2 * time.Second)
	j.requireQuiet()
	require.Less(t, heapInUse(), before+6<<20, "the logs would take over 20 MB")
	runtime.KeepAlive(j)
}

// gather has rank 0 expect one element from every rank.
func (r *rank) gather(l *checker.Log, sent int) {
	flow := checker.Flow{Rank: r.Rank, Size: r.Size, Out: checker.Shares{Ranks: []int{0}, Each: sent}}
	if r.Rank == 0 {
		flow.In.Each = 1
	}
	checker.Collective(l, &checker.Call{Kind: "Gatherv", Element: reflect.TypeFor[int](), Count: checker.Uneven})
	l.Account(flow)
}

func TestCountsAreAuditedWhileRanksAreFarApart(t *testing.T) {
	for want, wrong := range map[string]func(call int) bool{
		"":                           func(int) bool { return false },
		"sends 2 elements to rank 0": func(int) bool { return true },
		"or one before that":         func(call int) bool { return call == 3 },
	} {
		j := newJob(t, 12)
		for i, r := range j.ranks {
			for call := range 1000 + 100*i {
				if i == 7 && wrong(call) {
					r.gather(r.world, 2)
				} else {
					r.gather(r.world, 1)
				}
			}
		}
		j.run(3 * time.Second)
		require.Contains(t, j.failure, want)
		require.Equal(t, want == "", j.failure == "")
	}
}
