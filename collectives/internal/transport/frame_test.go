package transport

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
)

func TestFrameSurvivesEncoding(t *testing.T) {
	for _, keyLen := range []int{0, 1, 7, 8, 9, MaxKey} {
		sent := Frame{Header: Header{1, 2, 3, 4, 5, 6}, Key: strings.Repeat("k", keyLen), Payload: []byte("payload"), Stream: 9}
		var got Frame
		require.False(t, got.decode(sent.encode().Bytes))
		require.Equal(t, sent, got)
		require.Zero(t, shm.Address(got.Payload)%8, "after a key of %d bytes", keyLen)
	}
}

func TestBuffersWasteAtMostAFifth(t *testing.T) {
	for n := 64; n < 1<<24; n += 1 + n/50 {
		class, capacity := sizeClass(n)
		require.GreaterOrEqual(t, capacity, n)
		require.LessOrEqual(t, capacity-n, capacity/5)
		releasedTo, _ := sizeClass(capacity)
		require.Equal(t, class, releasedTo, "of %d bytes", n)
	}
}
