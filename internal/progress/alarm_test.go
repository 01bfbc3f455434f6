package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestNoRingIsMissed(t *testing.T) {
	const long = time.Minute
	var a alarm
	start := time.Now()
	for range 100 { // the ring comes before some sleeps, and during others
		a.reset()
		go a.ring()
		for a.state.Load() != alarmRung {
			a.state.CompareAndSwap(alarmAwaited, alarmSilent) // a signal has cut the sleep short
			a.sleep(long)
		}
	}
	require.Less(t, time.Since(start), long)
}
