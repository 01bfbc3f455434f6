// Package watchdog ends a job in which a rank has stopped without dying, which
// no launcher notices.
//
// The ranks form a ring. Each sends heartbeats to the next and listens to the
// one before, so the cost does not grow with the job. Heartbeats come from a
// goroutine of their own, and go on however slow a stage is.
package watchdog

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
)

// Start watches the group until ctx ends or stop is called. If a rank gives no
// sign of life for the timeout, the next rank aborts the group with an error that
// names it, and then passes that error to fatal. A timeout of zero watches nothing.
//
// Every rank must call Start, at about the same time. They may stop at any time,
// but a rank that has stopped no longer watches its neighbour.
func Start(ctx context.Context, group *collectives.Group, timeout time.Duration, fatal func(error)) (stop func()) {
	if group.Size() == 1 || timeout <= 0 {
		return func() {}
	}
	w := &watchdog{group: group, key: group.Key("watchdog"), timer: timer{timeout: timeout}}
	ctx, cancel := context.WithCancel(ctx)
	watching, release := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { w.beat(ctx) })
	running.Go(func() { w.listen(watching); release() })
	running.Go(func() {
		if w.elapses(watching) {
			err := w.blame()
			group.Abort(err)
			fatal(err)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// A watchdog drops the errors of its calls. They mean that the channel is aborted
// or closed, which the rank's own calls report.
type watchdog struct {
	group *collectives.Group
	key   collectives.Key
	// These are about the rank before: its silence, and its host once it has been heard.
	timer
	host atomic.Pointer[string]
}

// beat sends the host's name until ctx ends, and then an empty farewell.
func (w *watchdog) beat(ctx context.Context) {
	next := (w.group.Rank() + 1) % w.group.Size()
	host, _ := os.Hostname()
	beat := []byte(cmp.Or(host, "an unnamed host"))
	for ticks := time.Tick(w.period()); ; {
		if collectives.Send(ctx, w.key, next, beat) != nil || !tick(ctx, ticks) {
			break
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxPeriod)
	defer cancel()
	_ = collectives.Send(ctx, w.key, next, []byte{})
}

// listen returns at the farewell of the rank before.
func (w *watchdog) listen(ctx context.Context) {
	for {
		// A receive from any rank is never reported as a stall.
		beat, _, err := collectives.Recv[byte](ctx, w.key, collectives.AnyRank)
		if err != nil || len(beat) == 0 {
			return
		}
		w.host.Store(new(string(beat)))
		w.reset()
	}
}

func (w *watchdog) blame() error {
	who := fmt.Sprint("rank ", (w.group.Rank()+w.group.Size()-1)%w.group.Size())
	if host := w.host.Load(); host != nil {
		who += " on " + *host
	}
	return fmt.Errorf("%s has given no sign of life for %v: it is stopped, or its node is down or cut off (--timeout sets the limit)",
		who, w.timeout)
}
