package keyed

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// A slowLink dawdles over the frame of an abort.
type slowLink struct {
	transport.Link
	sending chan struct{}
	sent    atomic.Bool
}

func (*slowLink) Limits() transport.Limits { return transport.Limits{} }

func (l *slowLink) Send(f transport.Frame) {
	if f.Fatal {
		close(l.sending)
		time.Sleep(50 * time.Millisecond)
		l.sent.Store(true)
	}
}

// A recordingLink notes the kinds of the frames that it is given.
type recordingLink struct {
	transport.Link
	kinds []frameKind
}

func (*recordingLink) Limits() transport.Limits { return transport.Limits{} }

func (l *recordingLink) Send(f transport.Frame) { l.kinds = append(l.kinds, frameKind(f.Header[0])) }

// Rank 5's parent in the tree is rank 2, which is not one of the neighbours that it floods.
func TestWaveDoesNotOvertakeAbort(t *testing.T) {
	ch, links := New(5, 8, Config{}), make([]recordingLink, 8)
	ch.Start(transport.Endpoint{Remote: true, Link: func(rank int) transport.Link { return &links[rank] }})
	ch.Fail(errors.New("cause"))
	require.Empty(t, links[2].kinds)
	require.EqualError(t, ch.Close(), "rank 5: cause")
	require.Equal(t, []frameKind{frameAbort, frameWaveUp}, links[2].kinds)
}

// If Close could overtake another goroutine's abort, it would shut the links
// before the other ranks had been told, and they would wait for ever.
func TestCloseDoesNotOvertakeAbort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ch, link := New(0, 2, Config{}), &slowLink{sending: make(chan struct{})}
		ch.Start(transport.Endpoint{Link: func(int) transport.Link { return link }})
		go ch.Fail(errors.New("cause"))
		<-link.sending
		require.EqualError(t, ch.Close(), "rank 0: cause")
		require.True(t, link.sent.Load())
	})
}
