package waker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAWakeEndsOneSleep(t *testing.T) {
	w, err := New()
	require.NoError(t, err)
	defer func() { require.NoError(t, w.Close()) }()
	for _, limit := range []time.Duration{100 * time.Microsecond, 3 * time.Millisecond} {
		require.False(t, w.Sleep(limit))
		w.Wake()
		w.Wake()
		require.True(t, w.Sleep(limit))
		require.False(t, w.Sleep(limit))
	}
	go w.Wake()
	require.True(t, w.Sleep(time.Minute))
}
