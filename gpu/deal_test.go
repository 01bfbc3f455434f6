package gpu_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-hpc/millrace/gpu"
)

func TestDeal(t *testing.T) {
	// Each word is a rank, and each letter a device that it sees.
	for name, c := range map[string]struct{ seen, want string }{
		"one each":                   {"ABCD ABCD ABCD", "A1 B1 C1"},
		"more ranks than devices":    {"AB AB AB AB AB", "A3 B2 A3 B2 A3"},
		"one device a task":          {"C A B", "C1 A1 B1"},
		"one device for two tasks":   {"A A B", "A2 A2 B1"},
		"different orders":           {"AB BA", "A1 B1"},
		"an earlier rank makes room": {"AB A", "B1 A1"},
		"a chain makes room":         {"AB BC A", "B1 C1 A1"},
		"ranks without devices":      {" AB  AB", "0 A1 0 B1"},
	} {
		var seen [][]gpu.ID
		for word := range strings.SplitSeq(c.seen, " ") {
			var ids []gpu.ID
			for _, letter := range word {
				ids = append(ids, gpu.ID{UUID: string(letter), Name: "all alike"})
			}
			seen = append(seen, ids)
		}
		var got []string
		for _, share := range gpu.Deal(seen) {
			got = append(got, fmt.Sprint(share.Device.UUID, share.Ranks))
		}
		assert.Equal(t, c.want, strings.Join(got, " "), name)
	}
}

func ExampleDeal() {
	both := []gpu.ID{{UUID: "GPU-a"}, {UUID: "GPU-b"}}
	for rank, share := range gpu.Deal([][]gpu.ID{both, both, both}) {
		fmt.Printf("rank %d: %s, 1 of %d\n", rank, share.Device.UUID, share.Ranks)
	}
	// Output:
	// rank 0: GPU-a, 1 of 2
	// rank 1: GPU-b, 1 of 1
	// rank 2: GPU-a, 1 of 2
}
