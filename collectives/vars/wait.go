package vars

import (
	"context"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

// await waits until done ends, as a call of the channel: a receive for which nothing
// is sent. So the wait is listed in Pending, is warned of when it stalls, names whom
// it lacks at a deadline, and fails if they have closed.
//
// The caller must not hold s.mu, under which awaits is called; see [keyed.Role].
func (s *Server) await(ctx, done context.Context, variable, function string, awaits func() (ranks []int, needed int)) error {
	if done.Err() != nil {
		return nil
	}
	key := withRole(s.key(variable, "#"), keyed.Role{Name: function, Awaits: func() ([]int, int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return awaits()
	}})
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(done, cancel)()
	_, _, err := collectives.Recv[byte](waiting, key, collectives.AnyRank)
	if done.Err() != nil {
		return nil
	}
	return err
}

// ranksBut returns the group's ranks, apart from those that have answered.
func (s service) ranksBut(answered func(rank int) bool) (ranks []int) {
	for rank := range s.group.Size() {
		if !answered(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
