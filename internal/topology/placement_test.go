package topology

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyRanksOfOneHostShareItsCores(t *testing.T) {
	var all Placements
	for _, host := range []Host{{"a", "1"}, {"a", "2"}, {"a", "1"}, {"b", "1"}} {
		all = append(all, Placement{Host: host, Cores: Cores{CPUs: []int{0, 1, 2}}})
	}
	for rank, want := range []int{2, 3, 1, 3} {
		assert.Equal(t, want, all.Threads(rank), "rank %d", rank)
	}
}
