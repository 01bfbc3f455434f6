package ranks

import (
	"context"
	"sync/atomic"
	"time"
)

// There are at least minTicks in a timeout, and at least one a second.
const (
	minTicks  = 10
	maxPeriod = time.Second
)

// A timer counts ticks, and does not read the clock. A ticker drops the ticks
// that this process sleeps through, so a job that is suspended whole survives.
type timer struct {
	timeout time.Duration
	ticks   atomic.Int64
}

// After calls f once this process has run for the timeout, unless stop is called first.
func After(timeout time.Duration, f func()) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		if (&timer{timeout: timeout}).elapses(ctx) {
			f()
		}
	}()
	return stop
}

func (t *timer) period() time.Duration {
	return max(min(t.timeout/minTicks, maxPeriod), time.Millisecond)
}

func (t *timer) reset() { t.ticks.Store(0) }

// elapses waits until the timeout has passed with no reset, and reports false if ctx ends first.
func (t *timer) elapses(ctx context.Context) bool {
	for ticks := time.Tick(t.period()); tick(ctx, ticks); {
		if time.Duration(t.ticks.Add(1))*t.period() >= t.timeout {
			return true
		}
	}
	return false
}

// tick waits for the next tick, and reports false if ctx ends first.
func tick(ctx context.Context, ticks <-chan time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-ticks:
		return true
	}
}
