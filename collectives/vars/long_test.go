//go:build long

package vars

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/collectives"
)

// One client has all its pushes under way at once, to one name or to a name each.
func TestLongWaitingPushesDrain(t *testing.T) {
	const pushes = 20_000
	for _, names := range []int{1, pushes} {
		t.Run(fmt.Sprint(names), func(t *testing.T) {
			require.NoError(t, collectives.Run(t.Context(), 2, func(ctx context.Context, g *collectives.Group) error {
				if g.Rank() == 1 {
					var all errgroup.Group
					for i := range pushes {
						all.Go(func() error { return Push(ctx, NewClient(g, "s"), 0, fmt.Sprint(i%names), []int{i, 255: 0}) })
					}
					return all.Wait()
				}
				s, err := NewServer(g, "s")
				require.NoError(t, err)
				sum := 0
				for i := pushes - 1; i >= 0; i-- {
					got, err := Collect[int](ctx, s, fmt.Sprint(i%names), 1, collectives.Sum)
					require.NoError(t, err)
					sum += got[0]
				}
				require.Equal(t, pushes*(pushes-1)/2, sum)
				return s.Shutdown(ctx)
			}))
		})
	}
}
