package stacks_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// here names the caller's line, or one that follows it.
func here(later int) string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("stacks/stacks_test.go:", line+later)
}

func TestCaptureFindsTheLine(t *testing.T) {
	require.Equal(t, stacks.Place{Call: "mpi/internal/stacks.Inlined", Line: here(0)}, stacks.Inlined().Place())
}

func TestSameLineIsRecognised(t *testing.T) {
	var s stacks.Stack
	for range 2 {
		require.True(t, stacks.Repeats(&s))
	}
	require.Equal(t, here(-2), s.Place().Line)
	require.False(t, stacks.Repeats(&s))
}

func TestCaptureStopsAtItsDepth(t *testing.T) {
	var guarded struct {
		stacks.Stack
		after uintptr
	}
	var descend func(levels int)
	descend = func(levels int) {
		if levels == 0 {
			stacks.Capture(&guarded.Stack)
		} else {
			descend(levels - 1)
		}
	}
	descend(100)
	require.NotContains(t, guarded.Stack, uintptr(0))
	require.Zero(t, guarded.after)
}

// The names of the states are the runtime's, which a new Go may change.
func TestGoroutinesAreToldApart(t *testing.T) {
	var ended sync.WaitGroup
	var held sync.Mutex
	stop, want := make(chan bool), map[string]stacks.State{}
	held.Lock()
	start := func(line string, state stacks.State, f func()) {
		want[line] = state
		go f()
	}
	ended.Go(func() { <-stop })
	start(here(0), stacks.Asleep, func() { time.Sleep(time.Hour) })
	start(here(0), stacks.OnChannel, func() { <-stop })
	start(here(0), stacks.Joining, func() { ended.Wait() })
	start(here(0), stacks.Joining, func() { held.Lock() })
	defer held.Unlock()
	defer close(stop)
	require.Eventually(t, func() bool {
		found := 0
		for _, g := range stacks.Goroutines() {
			if state, started := want[g.Line]; started && state == g.State {
				found++
			}
		}
		return found >= len(want)
	}, time.Minute, time.Millisecond)
	require.Contains(t, stacks.Goroutines(), stacks.Goroutine{Place: stacks.Place{Call: "mpi/internal/stacks.Goroutines", Line: here(0)}, State: stacks.Running})
}
