package topology

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyRanksOfOneHostShareItsHardware(t *testing.T) {
	var all []Inventory[string]
	for _, host := range []Host{{"a", "1"}, {"a", "2"}, {"a", "1"}, {"b", "1"}} {
		all = append(all, Inventory[string]{Host: host, Cores: Cores{CPUs: []int{0, 1, 2}}, GPUs: []string{"x", "y"}})
	}
	inTurn := func(seen [][]string) (dealt []string) {
		for local, gpus := range seen {
			dealt = append(dealt, gpus[local])
		}
		return dealt
	}
	for rank, want := range [][2]any{{2, "x"}, {3, "x"}, {1, "y"}, {3, "x"}} {
		threads, gpu := ShareOf(all, rank, inTurn)
		assert.Equal(t, want, [2]any{threads, gpu}, "rank %d", rank)
	}
}
