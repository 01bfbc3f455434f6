package progress_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// A call is a request, and its owner.
type call struct {
	progress.Request
	buffer   []byte
	result   progress.Result
	finishes atomic.Int32
}

func (c *call) Finish(result progress.Result, _ progress.Label) progress.Result {
	c.result = result
	c.finishes.Add(1)
	return result
}

func (c *call) received() string { return string(c.buffer[:c.result.Bytes]) }

// A loop is a communicator of one rank, which sends to itself.
type loop struct {
	t    *testing.T
	comm libmpi.Handle
}

func (l loop) send(tag int, text string) {
	send := progress.Transfer{Verb: libmpi.Send, Comm: l.comm, Buffer: []byte(text), Tag: tag}
	assert.NoError(l.t, send.Run(l.t.Context(), nil).Err)
}

func (l loop) newReceive(tag int) (*call, *progress.Transfer) {
	c := &call{buffer: make([]byte, 16)}
	return c, &progress.Transfer{Verb: libmpi.Recv, Comm: l.comm, Buffer: c.buffer, Tag: tag}
}

func (l loop) startReceive(tag int) *call {
	c, transfer := l.newReceive(tag)
	require.False(l.t, transfer.Start(&c.Request, c))
	return c
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestRequests(t *testing.T) {
	mpitest.Run(t, 1, func(_ context.Context, t *testing.T, world *mpi.Comm) {
		for name, test := range map[string]func(*testing.T, loop){
			"the background ends a parked wait":       backgroundEndsParkedWait,
			"a buffer is in use until the end":        bufferIsInUse,
			"a blocking receive that gives up":        blockingReceiveGivesUp,
			"a queue advances only when it is polled": queueNeedsPolling,
			"several requests":                        severalRequests,
			"a one-sided call rings the doorbell":     doorbell,
			"a persistent request":                    persistentRequest,
		} {
			t.Run(name, func(t *testing.T) { test(t, loop{t, libmpi.Handle(world.Handle())}) })
		}
	})
}

func backgroundEndsParkedWait(t *testing.T, l loop) {
	c, done := l.startReceive(7), make(chan bool)
	go func() { done <- c.Wait(t.Context(), nil) }()
	require.Eventually(t, c.Queued, time.Minute, time.Millisecond)
	l.send(7, "late")
	require.True(t, <-done)
	require.Equal(t, progress.Result{Tag: 7, Bytes: 4}, c.result)
	require.Equal(t, "late", c.received())
	require.EqualValues(t, 1, c.finishes.Load())
}

func bufferIsInUse(t *testing.T, l loop) {
	c := l.startReceive(0)
	require.False(t, c.Wait(briefly(t), nil))
	require.True(t, progress.Uses(c.buffer[15:]), "a wait that ends does not end the request")
	require.False(t, progress.Uses(make([]byte, 1)))
	c.Cancel()
	require.True(t, c.Wait(t.Context(), nil))
	require.ErrorIs(t, c.result.Err, progress.ErrCancelled)
	require.False(t, progress.Uses(c.buffer))
}

func blockingReceiveGivesUp(t *testing.T, l loop) {
	_, transfer := l.newReceive(0)
	require.ErrorIs(t, transfer.Run(briefly(t), nil).Err, progress.ErrCancelled)
	next := l.startReceive(0)
	l.send(0, "not lost")
	require.True(t, next.Wait(t.Context(), nil))
	require.Equal(t, "not lost", next.received())
}

func queueNeedsPolling(t *testing.T, l loop) {
	var queue progress.Queue
	calls := make([]*call, 3)
	for tag := range calls {
		c, transfer := l.newReceive(tag)
		require.False(t, queue.Start(transfer, &c.Request, c, false))
		calls[tag] = c
	}
	pollUntil := func(left int) {
		require.Eventually(t, func() bool {
			queue.Poll()
			return queue.Len() == left
		}, time.Minute, time.Millisecond)
	}
	l.send(0, "first")
	require.False(t, calls[0].Wait(briefly(t), nil))
	pollUntil(2)
	require.Equal(t, "first", calls[0].received())

	calls[1].Cancel()
	l.send(2, "last")
	pollUntil(0)
	require.ErrorIs(t, calls[1].result.Err, progress.ErrCancelled)
	require.Equal(t, "last", calls[2].received())
}

func severalRequests(t *testing.T, l loop) {
	requests := []*progress.Request{&l.startReceive(0).Request, &l.startReceive(1).Request}
	each := func(yield func(int, *progress.Request) bool) { _ = yield(0, requests[0]) && yield(1, requests[1]) }
	require.Equal(t, -1, progress.TestAny(each))
	require.Equal(t, -1, progress.WaitAny(briefly(t), each, nil))
	l.send(1, "")
	require.Equal(t, 1, progress.WaitAny(t.Context(), each, nil))
	require.False(t, progress.SpinAll(t.Context(), requests))
	require.Len(t, progress.Unfinished(), 1)
	l.send(0, "")
	require.True(t, requests[0].Wait(t.Context(), nil))
	require.True(t, progress.SpinAll(t.Context(), requests))
}

func persistentRequest(t *testing.T, l loop) {
	c, transfer := l.newReceive(0)
	require.NoError(t, transfer.Init(&c.Request, c, func() {}))
	require.True(t, c.Done())
	var starter progress.Starter
	add := func() error {
		_, err := starter.Add(&c.Request)
		return err
	}
	for _, text := range []string{"once", "and again"} {
		require.NoError(t, add())
		require.NoError(t, starter.Flush())
		require.ErrorIs(t, add(), progress.ErrActive)
		require.ErrorIs(t, c.Free(), progress.ErrActive)
		l.send(0, text)
		require.True(t, c.Wait(t.Context(), nil))
		require.Equal(t, text, c.received())
	}
	require.True(t, progress.Uses(c.buffer))
	require.NoError(t, c.Free())
	require.False(t, progress.Uses(c.buffer))
	require.ErrorIs(t, add(), progress.ErrNotPersistent)
}

// The origin rings; a target that has parked hears it, and makes room for the next ring.
func doorbell(t *testing.T, l loop) {
	const at = 8
	window, memory, err := libmpi.Allocate(l.comm, os.Getpagesize(), 1, false)
	require.NoError(t, err)
	clear(memory)
	origins := progress.NewOrigins(1, []int{at})
	require.NoError(t, libmpi.LockAll(window))
	require.NoError(t, origins.Start(&libmpi.Remote{Verb: libmpi.Put, Window: window, Origin: libmpi.Buffer{Bytes: []byte("eight by")}}))
	require.NoError(t, origins.CompleteAll(window, libmpi.UnlockAll))
	require.Equal(t, "eight by\x01\x00", string(memory[:at+2]))

	exposure := progress.Expose(&memory[at])
	c, done := l.startReceive(0), make(chan bool)
	go func() { done <- c.Wait(t.Context(), nil) }()
	require.Eventually(t, func() bool { return memory[at] == 0 }, time.Minute, time.Millisecond)
	l.send(0, "")
	require.True(t, <-done)
	exposure.Close()
	origins.Close()
	require.NoError(t, libmpi.FreeWindow(window))
}

func TestRequestIsSmall(t *testing.T) { require.EqualValues(t, 32, unsafe.Sizeof(progress.Request{})) }
