package ranks

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// A Watchdog ends a job in which a rank has stopped without dying, which no launcher notices.
//
// The ranks form a ring. Each sends heartbeats to the next and listens to the
// one before, so the cost does not grow with the job. Heartbeats come from a
// goroutine of their own, and go on however slow a stage is.
type Watchdog struct {
	Group *collectives.Group
	// Timeout is how long a rank may be silent. Zero watches nothing.
	Timeout time.Duration
	// SetBy names the flag or option that sets the timeout, for the error.
	SetBy string
	// OnSilence, if not nil, is given the error once the group is aborted with it.
	OnSilence func(error)
}

// Start watches a group until ctx ends or stop is called. If a rank gives no sign
// of life for the timeout, the next rank aborts the group with an error that names it.
//
// Every rank must call Start, at about the same time. They may call stop at any time.
// It goes on watching the rank before until that has called stop too, so no
// heartbeat is left unreceived, and the group can be watched again.
func (config Watchdog) Start(ctx context.Context) (stop func()) {
	if config.Group.Size() == 1 || config.Timeout <= 0 {
		return func() {}
	}
	w := &watch{Watchdog: config, key: config.Group.Key("millrace watchdog"), silence: timer{timeout: config.Timeout}}
	beating, stopBeating := context.WithCancel(ctx)
	watching, stopWatching := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { w.beat(beating) })
	running.Go(func() { w.listen(watching); stopWatching() })
	running.Go(func() {
		if w.silence.elapses(watching) {
			err := w.blame()
			w.Group.Abort(err)
			if w.OnSilence != nil {
				w.OnSilence(err)
			}
		}
	})
	return func() {
		stopBeating()
		running.Wait()
	}
}

// A watch is a running watchdog. It drops the errors of its calls. They mean that the channel is aborted
// or closed, which the rank's own calls report.
type watch struct {
	Watchdog
	key collectives.Key
	// These are about the rank before. Its host is known once it has been heard.
	silence timer
	host    atomic.Pointer[string]
}

// beat sends the host's name until ctx ends, and then an empty message to say so.
func (w *watch) beat(ctx context.Context) {
	next := (w.Group.Rank() + 1) % w.Group.Size()
	beat := []byte(cmp.Or(topology.ThisHost().Name, "an unnamed host"))
	for ticks := time.Tick(w.silence.period()); ; {
		if collectives.Send(ctx, w.key, next, beat) != nil || !tick(ctx, ticks) {
			break
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxPeriod)
	defer cancel()
	_ = collectives.Send(ctx, w.key, next, []byte{})
}

// listen returns at the last message of the rank before.
func (w *watch) listen(ctx context.Context) {
	for {
		// A receive from any rank is never reported as a stall.
		beat, _, err := collectives.Recv[byte](ctx, w.key, collectives.AnyRank)
		if err != nil || len(beat) == 0 {
			return
		}
		w.host.Store(new(string(beat)))
		w.silence.reset()
	}
}

func (w *watch) blame() error {
	who := fmt.Sprint("rank ", (w.Group.Rank()+w.Group.Size()-1)%w.Group.Size())
	if host := w.host.Load(); host != nil {
		who += " on " + *host
	}
	return fmt.Errorf("%s has given no sign of life for %v: it is stopped, or its node is down or cut off (%s sets the limit)",
		who, w.Timeout, w.SetBy)
}
