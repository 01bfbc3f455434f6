//go:build long

package collectives

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestLongProperties takes a fresh seed, or repeats a run given its seed in
// MILLRACE_TEST_SEED. That is also how the ranks learn it.
func TestLongProperties(t *testing.T) {
	const variable = "MILLRACE_TEST_SEED"
	seed, err := strconv.Atoi(os.Getenv(variable))
	if err != nil {
		seed = rand.IntN(1 << 40)
		t.Setenv(variable, strconv.Itoa(seed))
		fmt.Printf("%s=%d\n", variable, seed)
	}
	for _, n := range []int{2, 5, 8} {
		t.Run(fmt.Sprint(n, " ranks"), func(t *testing.T) { everywhere(t, n, properties(seed+1000*n, 200)...) })
	}
}

func TestLongMillionKeys(t *testing.T) {
	everywhere(t, 2, scenario{name: "flat", costly: true, run: memoryIsFlat(1_000_000)})
}

func TestLongBeyond2GiB(t *testing.T) {
	everywhere(t, 2, scenario{name: "bytes", costly: true, run: func(ctx context.Context, t *testing.T, g *Group) {
		const length = 1<<31 + 1<<20 + 3
		defer debug.FreeOSMemory()
		buf := make([]byte, length)
		marks := []int{0, 1<<31 - 1, 1 << 31, length - 1}
		check := func(want byte) {
			require.Equal(t, length-len(marks), bytes.Count(buf, []byte{0}))
			for _, i := range marks {
				require.Equal(t, want, buf[i])
			}
		}
		if g.Rank() == 0 {
			for _, i := range marks {
				buf[i] = 21
			}
			require.NoError(t, Send(ctx, g.Key("k"), 1, buf))
		} else {
			n, _, err := RecvInto(ctx, g.Key("k"), 0, buf)
			require.NoError(t, err)
			require.Equal(t, length, n)
		}
		check(21)
		require.NoError(t, AllReduce(ctx, g.Key("k"), buf, Sum))
		check(42)
	}})
}
