package devices

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// A site has GPUs named by letters. X and Y are in exclusive mode, and so is T, which
// another job has taken. Each rank is a process on a host of its own.
type site struct {
	mu   sync.Mutex
	open map[*opened]bool
}

type opened struct {
	site *site
	rank int
	gpu.Share
}

func (s *site) openFor(rank int, share gpu.Share) (*opened, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := share.Device.UUID == "T"
	for c := range s.open {
		taken = taken || c.Device == share.Device && c.rank != rank && strings.ContainsAny(c.Device.UUID, "XY")
	}
	if taken {
		return nil, gpu.ErrUnavailable
	}
	c := &opened{s, rank, share}
	s.open[c] = true
	return c, nil
}

func (c *opened) Close() error {
	c.site.mu.Lock()
	defer c.site.mu.Unlock()
	delete(c.site.open, c)
	return nil
}

// shareOut takes a word for each rank: the GPUs that it sees, and "?" if the CPU will do.
func shareOut(t *testing.T, seen string) (got []string, err error) {
	var all Inventories
	for rank, word := range strings.Fields(seen) {
		letters, optional := strings.CutSuffix(word, "?")
		inv := Inventory{Placement: topology.Placement{Host: topology.Host{Name: fmt.Sprint(rank)}}, Optional: optional}
		for _, letter := range letters {
			inv.GPUs = append(inv.GPUs, gpu.ID{UUID: string(letter)})
		}
		all = append(all, inv)
	}
	s := &site{open: map[*opened]bool{}}
	got = make([]string, len(all))
	err = collectives.Run(t.Context(), len(all), func(ctx context.Context, group *collectives.Group) error {
		rank, all := group.Rank(), slices.Clone(all)
		c, err := acquire(ctx, group, all, func(share gpu.Share) (*opened, error) { return s.openFor(rank, share) })
		if got[rank] = "cpu"; c != nil {
			got[rank] = fmt.Sprint(c.Device.UUID, c.Ranks)
			assert.Empty(t, all[rank].NoGPU)
			err = collectives.Barrier(ctx, group.Key("end"))
			assert.NoError(t, c.Close())
		} else if err == nil {
			assert.NotEmpty(t, all[rank].NoGPU)
			err = collectives.Barrier(ctx, group.Key("end"))
		}
		return err
	})
	assert.Empty(t, s.open)
	return got, err
}

func TestAcquire(t *testing.T) {
	for seen, want := range map[string]string{
		"A A B":                       "A2 A2 B1",
		"A A A A A A":                 "A6 A6 A6 A6 A6 A6",
		"A? A? A? A? A? A?":           "A4 A4 A4 A4 cpu cpu",
		"A? A? A? A? A A":             "A4 A4 cpu cpu A4 A4",
		strings.Repeat("AB? ", 10):    "A4 B4 A4 B4 A4 B4 A4 B4 cpu cpu",
		"T?":                          "cpu",
		"TA TA":                       "A2 A2",
		"TA? TA? TA? TA? TA? TA? TA?": "A4 A4 cpu A4 cpu A4 cpu",
		"X? X? X":                     "cpu cpu X1",
		"TXY TXY":                     "Y1 X1",
	} {
		got, err := shareOut(t, seen)
		require.NoError(t, err, seen)
		assert.Equal(t, want, strings.Join(got, " "), seen)
	}

	got, err := shareOut(t, strings.Repeat("XY? ", 12))
	require.NoError(t, err)
	assert.ElementsMatch(t, append(slices.Repeat([]string{"cpu"}, 10), "X1", "Y1"), got)

	for _, seen := range []string{"T", "X X", "A T"} {
		_, err := shareOut(t, seen)
		assert.ErrorIs(t, err, gpu.ErrUnavailable, seen)
	}
}
