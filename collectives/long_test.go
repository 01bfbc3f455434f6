//go:build long

package collectives

import (
	"bytes"
	"context"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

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
