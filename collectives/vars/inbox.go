package vars

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

// An inbox holds the pushes to one name. A round is the pushes that one Collect
// adds up, and has at most one from each rank. A push waits, without its values,
// until it is let in. Those are then received, and it joins the round.
type inbox struct {
	name       string
	round      []request             // the next round so far, in order of arrival
	seats      map[int]seat          // of the ranks that have been let in
	waiting    map[requestID]request // pushes that have not
	queues     map[int][]int         // their ids by rank, oldest first, and some that are cancelled
	collectors map[*collector]bool
}

type seat uint8

const (
	receiving seat = iota + 1
	joined
)

// A collector is a call of Collect that is waiting.
type collector struct {
	fanIn int
	wake  context.CancelFunc
}

// maxBudgets bounds the pushes of all ranks together, as the channel does its messages.
const maxBudgets = 64

func (s *Server) inboxLocked(name string) *inbox {
	if s.inboxes[name] == nil {
		s.inboxes[name] = &inbox{
			name: name, seats: map[int]seat{}, waiting: map[requestID]request{},
			queues: map[int][]int{}, collectors: map[*collector]bool{},
		}
	}
	return s.inboxes[name]
}

func (s *Server) dropIfEmptyLocked(in *inbox) {
	if len(in.seats)+len(in.waiting)+len(in.collectors) == 0 {
		delete(s.inboxes, in.name)
	}
}

func (s *Server) pushLocked(r request) {
	in := s.inboxLocked(r.name)
	in.waiting[r.requestID()], in.queues[r.peer] = r, append(in.queues[r.peer], r.id)
	s.admitLocked(in, r.peer)
}

// admitLocked lets in a rank's oldest push, if it has no seat and there is room.
func (s *Server) admitLocked(in *inbox, peer int) {
	for ; s.err == nil && in.seats[peer] == 0 && len(in.queues[peer]) > 0; in.queues[peer] = in.queues[peer][1:] {
		r, ok := in.waiting[requestID{peer, in.queues[peer][0]}]
		if !ok {
			continue
		}
		if len(in.collectors) == 0 && !s.hasRoomLocked(r) {
			s.crowded[peer] = append(s.crowded[peer], in.name)
			return
		}
		delete(in.waiting, r.requestID())
		in.seats[peer] = receiving
		s.receiving[peer]++
		s.held[peer] += r.size
		s.heldInAll += r.size
		s.transferLocked(s.ctx, r, func(ctx context.Context) outcome { return s.receivePush(ctx, in, r) })
	}
}

// hasRoomLocked reports whether to take a push for which no Collect is waiting. Past
// a rank's budget, its pushes are taken one at a time, and go to the spill. The
// owner's own are in its memory anyway.
func (s *Server) hasRoomLocked(r request) bool {
	return r.peer == s.group.Rank() || s.held[r.peer]+r.size <= keyed.Share(s.group) ||
		s.receiving[r.peer] == 0 && (s.heldInAll <= s.totalBudget() || len(s.receiving) == 0)
}

// mustSpillLocked reports whether a push that has arrived is too much to keep in memory.
func (s *Server) mustSpillLocked(in *inbox, r request) bool {
	return len(in.collectors) == 0 && r.peer != s.group.Rank() &&
		(s.held[r.peer] > max(keyed.Share(s.group), r.size) || s.heldInAll > s.totalBudget())
}

func (s *Server) totalBudget() int { return max(s.group.Size(), maxBudgets) * keyed.Share(s.group) }

// subtract keeps no entry for a rank whose count is zero.
func subtract(counts map[int]int, peer, n int) {
	if counts[peer] -= n; counts[peer] == 0 {
		delete(counts, peer)
	}
}

func (s *Server) releaseMemoryLocked(r request) {
	s.heldInAll -= r.size
	subtract(s.held, r.peer, r.size)
}

// releaseLocked frees the seat and the memory of a push, for others of its rank.
func (s *Server) releaseLocked(in *inbox, r request) {
	if delete(in.seats, r.peer); r.spilled == nil {
		s.releaseMemoryLocked(r)
	}
	s.admitLocked(in, r.peer)
	s.admitCrowdedLocked(r.peer)
}

// admitCrowdedLocked stops at a rank's first push that still has no room, which goes to the back.
func (s *Server) admitCrowdedLocked(peer int) {
	for left := len(s.crowded[peer]); left > 0 && len(s.crowded[peer]) == left; left-- {
		next := s.inboxes[s.crowded[peer][0]]
		if s.crowded[peer] = s.crowded[peer][1:]; next != nil {
			s.admitLocked(next, peer)
		}
	}
	if len(s.crowded[peer]) == 0 {
		delete(s.crowded, peer)
	}
}

const noRoom = "the server holds its budget of uncollected pushes, and can't keep more in "

// receivePush replies once the push has joined the round, or found no room.
func (s *Server) receivePush(ctx context.Context, in *inbox, r request) outcome {
	words, _, err := collectives.Recv[int](ctx, as("Server", s.valuesKey(r.message)), r.peer)
	reply, keep := doneReply, err == nil
	s.mu.Lock()
	if keep && s.mustSpillLocked(in, r) {
		s.mu.Unlock()
		var full error
		r.spilled, full = s.spill.write(words)
		s.mu.Lock()
		if full != nil && s.mustSpillLocked(in, r) { // a Collect may have begun meanwhile
			reply, keep = message{verb: replyRefused, name: noRoom + full.Error()}.encode(), false
		}
	}
	if !keep {
		s.releaseLocked(in, r)
		s.dropIfEmptyLocked(in)
	} else {
		if r.spilled != nil {
			s.releaseMemoryLocked(r)
		} else {
			r.value = decode(words).value
		}
		in.seats[r.peer], in.round = joined, append(in.round, r)
		in.wakeCollectors(len(in.round))
	}
	subtract(s.receiving, r.peer, 1)
	for peer := range s.crowded {
		s.admitCrowdedLocked(peer)
	}
	s.mu.Unlock()
	if err != nil {
		return untouched
	}
	s.answer(s.replyKey(r.message), r.peer, reply)
	return replied
}

// wakeCollectors wakes those for which so many pushes are enough.
func (in *inbox) wakeCollectors(pushes int) {
	for c := range in.collectors {
		if c.fanIn <= pushes {
			c.wake()
		}
	}
}

// cancelPushLocked reports whether the request was a push that is waiting.
func (s *Server) cancelPushLocked(r request) bool {
	in := s.inboxes[r.name]
	if in == nil {
		return false
	}
	_, ok := in.waiting[r.requestID()]
	delete(in.waiting, r.requestID())
	s.admitLocked(in, r.peer)
	s.dropIfEmptyLocked(in)
	return ok
}

// takeRound waits for fanIn pushes and removes them, which lets in the next of their ranks.
func (s *Server) takeRound(ctx context.Context, name string, fanIn int) ([]request, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	in := s.inboxLocked(name)
	defer s.dropIfEmptyLocked(in)
	for len(in.round) < fanIn {
		if err := s.awaitPushesLocked(ctx, in, fanIn); err != nil {
			return nil, fmt.Errorf("%d of %d ranks have pushed %v: %w", len(in.round), fanIn, in.pushers(), err)
		}
	}
	taken := slices.Clone(in.round[:fanIn])
	in.round = slices.Delete(in.round, 0, fanIn)
	for _, r := range taken {
		s.releaseLocked(in, r)
	}
	return taken, nil
}

// awaitPushesLocked releases s.mu meanwhile, so another Collect may have taken them.
func (s *Server) awaitPushesLocked(ctx context.Context, in *inbox, fanIn int) error {
	enough, wake := context.WithCancel(context.Background())
	defer wake()
	c := &collector{fanIn, wake}
	in.collectors[c] = true
	defer delete(in.collectors, c)
	for peer := range in.queues {
		s.admitLocked(in, peer)
	}
	s.mu.Unlock()
	err := s.await(ctx, enough, in.name, "Collect", func() ([]int, int) {
		return s.ranksBut(func(rank int) bool { return in.seats[rank] == joined }), fanIn - len(in.round)
	})
	s.mu.Lock()
	return cmp.Or(s.err, err)
}

func (in *inbox) pushers() []int {
	peers := make([]int, len(in.round))
	for i, r := range in.round {
		peers[i] = r.peer
	}
	slices.Sort(peers)
	return peers
}
