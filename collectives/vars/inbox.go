package vars

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
		s.held[peer] += r.size
		s.heldInAll += r.size
		s.transferLocked(s.ctx, r, func(ctx context.Context) bool { return s.receivePush(ctx, in, r) })
	}
}

// hasRoomLocked reports whether to take a push for which no Collect is waiting. One
// push of a rank may be larger than the budget, so that a program can always push,
// and then tell the owner to collect. The owner's own are in its memory anyway.
func (s *Server) hasRoomLocked(r request) bool {
	budget := s.group.Budget()
	return r.peer == s.group.Rank() || s.held[r.peer]+r.size <= budget ||
		s.held[r.peer] == 0 && s.heldInAll <= max(s.group.Size(), maxBudgets)*budget
}

// releaseLocked frees the seat and the memory of a push, for others of its rank.
func (s *Server) releaseLocked(in *inbox, r request) {
	delete(in.seats, r.peer)
	s.heldInAll -= r.size
	if s.held[r.peer] -= r.size; s.held[r.peer] == 0 {
		delete(s.held, r.peer)
	}
	s.admitLocked(in, r.peer)
	// Stop at the first push that still has no room, which goes to the back.
	for left := len(s.crowded[r.peer]); left > 0 && len(s.crowded[r.peer]) == left; left-- {
		next := s.inboxes[s.crowded[r.peer][0]]
		if s.crowded[r.peer] = s.crowded[r.peer][1:]; next != nil {
			s.admitLocked(next, r.peer)
		}
	}
}

// receivePush reports whether the push has joined the round, and been told so.
func (s *Server) receivePush(ctx context.Context, in *inbox, r request) bool {
	values, _, err := receive(as(ctx, "Server"), s.valuesKey(r.message), r.peer)
	s.mu.Lock()
	if err != nil {
		s.releaseLocked(in, r)
		s.dropIfEmptyLocked(in)
	} else {
		r.value = values.value
		in.seats[r.peer], in.round = joined, append(in.round, r)
		in.wakeCollectors(len(in.round))
	}
	s.mu.Unlock()
	if err == nil {
		s.answer(s.replyKey(r.message), r.peer, doneReply)
	}
	return err == nil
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
