package transport

import (
	"bytes"
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// A recorder is a Receiver that keeps what arrives. A chunk becomes a frame with only a Stream and a Payload.
type recorder struct {
	t      *testing.T
	poller *Poller
	frames chan Frame
	sent   chan uint64
}

// flood is more frames than a ring holds, and more messages than MPI is given at a time.
const flood = 2 * maxStarted

func newRecorder(t *testing.T) *recorder {
	return &recorder{t: t, frames: make(chan Frame, 2*flood), sent: make(chan uint64, 1)}
}

func (r *recorder) Deliver(f Frame) {
	f.Key, f.Payload = strings.Clone(f.Key), bytes.Clone(f.Payload)
	r.frames <- f
}

func (r *recorder) DeliverChunk(from int, stream uint64, chunk *Buffer) {
	r.Deliver(Frame{From: from, Stream: stream, Payload: chunk.Bytes})
	chunk.Release()
}

func (r *recorder) ChunkSent(stream uint64) { r.sent <- stream }
func (r *recorder) Fail(err error)          { assert.NoError(r.t, err) }

func (r *recorder) next() Frame {
	defer r.poller.Unpark(r.poller.Park())
	return <-r.frames
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data) // which never fails
	return data
}

func TestLocalLink(t *testing.T) {
	r := newRecorder(t)
	link := Local(r)
	checkOrder(t, link, r, 0)
	checkLoans(t, link, r, func() {})
}

func TestLinksBetweenProcesses(t *testing.T) {
	mpitest.Run(t, 2, func(_ context.Context, t *testing.T, world *mpi.Comm) {
		other := 1 - world.Rank()
		meet := func() { require.NoError(t, world.Barrier()) }
		for _, config := range []Config{{}, {Arena: 1 << 20, Staging: 8 << 20, Access: SharedAccess}} {
			r := newRecorder(t)
			endpoint, err := Connect(world, r, config)
			require.NoError(t, err)
			r.poller = endpoint.Poller
			r.poller.Start()
			link := endpoint.Link(other)
			checkOrder(t, link, r, other)
			if config.Arena == 0 {
				require.ErrorIs(t, endpoint.NotShared, ErrTurnedOff)
				checkStream(t, link, r)
				checkBalance(t, link, r, world.Rank())
			} else {
				require.Equal(t, 1, endpoint.Shared, endpoint.NotShared)
				checkLoans(t, link, r, meet)
			}
			meet()
			r.poller.EndReceiving()
			require.NoError(t, r.poller.Close(func() bool { return false }))
			require.Empty(t, r.frames)
		}
	})
}

// checkOrder sends all its frames before it takes any, since sending must never wait.
func checkOrder(t *testing.T, link Link, r *recorder, from int) {
	payloads := [][]byte{noise(2*maxMessage + 1), nil, noise(1)}
	for range flood {
		payloads = append(payloads, noise(4000))
	}
	for i, payload := range payloads {
		link.Send(Frame{Header: Header{uint64(i)}, Key: "key", Payload: payload})
	}
	for i, payload := range payloads {
		f := r.next()
		require.Equal(t, Header{uint64(i)}, f.Header)
		require.Equal(t, "key", f.Key)
		require.Equal(t, from, f.From)
		require.True(t, bytes.Equal(payload, f.Payload), "frame %d", i)
	}
}

func checkStream(t *testing.T, link Link, r *recorder) {
	const stream = 5
	data := noise(link.Limits().Chunk)
	require.Nil(t, link.Lend(data, true))
	link.(Streamer).SendChunk(stream, data)
	link.Send(Frame{Key: "after"})
	chunk := r.next()
	require.EqualValues(t, stream, chunk.Stream)
	require.True(t, bytes.Equal(data, chunk.Payload))
	require.Equal(t, "after", r.next().Key)
	defer r.poller.Unpark(r.poller.Park())
	require.EqualValues(t, stream, <-r.sent)
}

// checkBalance has rank 0 send one frame more than it gets. Rank 1's must be dropped, but not the Closing one after it.
func checkBalance(t *testing.T, link Link, r *recorder, rank int) {
	require.Equal(t, 1, r.poller.Balance())
	if rank == 1 {
		r.poller.EndSending()
	}
	link.Send(Frame{Payload: noise(2 * maxMessage)})
	r.poller.EndSending()
	link.Send(Frame{Header: Header{7}, Closing: true})
	if rank == 1 {
		require.Len(t, r.next().Payload, 2*maxMessage)
	}
	require.Equal(t, Header{7}, r.next().Header)
	require.Equal(t, []int{1, -1}[rank], r.poller.Balance())
}

// checkLoans has each rank lend to the other. Whichever of Read and Reclaim comes first must win.
func checkLoans(t *testing.T, link Link, r *recorder, meet func()) {
	data := noise(2*pieceSize + 3)
	sink := Sink{Bytes: make([]byte, len(data))}
	exchange := func() (lent, borrowed Loan) {
		lent = link.Lend(data, true)
		require.NotNil(t, lent)
		link.Send(Frame{Loan: lent})
		return lent, r.next().Loan
	}

	lent, borrowed := exchange()
	ok, err := borrowed.Read(sink)
	require.NoError(t, err)
	require.True(t, ok)
	require.True(t, bytes.Equal(data, sink.Bytes))
	meet()
	require.False(t, lent.Reclaim())

	lent, borrowed = exchange()
	require.True(t, lent.Reclaim())
	meet()
	ok, err = borrowed.Read(sink)
	require.NoError(t, err)
	require.False(t, ok)
}
