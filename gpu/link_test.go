//go:build cuda

package gpu

import (
	"context"
	"errors"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

// A localSender is a [stagetest.Sender] in this process.
type localSender[T sparse.Float] struct{ *device[T] }

func (s localSender[T]) Load(index int, l *sparse.Layer) error {
	analyzed, err := layout.Of(l)
	if err != nil {
		return err
	}
	return s.device.Load(index, analyzed)
}

func (s localSender[T]) Send(job stage.Job[T], slot stage.Slot) ([]int, error) {
	job.Out = new(stage.Rows[T])
	_, err := s.RunLinked(context.Background(), job, stage.Slots{Out: slot})
	return job.Out.IDs, err
}

func newLocalSender[T sparse.Float](t *testing.T, id ID, budget int) localSender[T] {
	d, err := open[T](id, Options{}, budget)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return localSender[T]{d.(*device[T])}
}

// senderVariable makes this program serve as a remoteSender, on the device of that number.
const senderVariable = "MILLRACE_TEST_SENDER"

// A remoteSender is a [stagetest.Sender] in a process of its own.
type remoteSender struct {
	*rpc.Client
	process *exec.Cmd
}

// A SenderCall has the arguments of any method of a remoteSender, and a SenderReply its results.
type (
	SenderCall struct {
		Method             string
		Index, Rows, Width int
		Layer              *sparse.Layer
		To                 []byte
		Job                stage.Job[float32]
		Slot               stage.Slot
	}
	SenderReply struct {
		Offer []byte
		IDs   []int
	}
	SenderServer struct{ sender localSender[float32] }
)

func (s SenderServer) Do(call SenderCall, reply *SenderReply) (err error) {
	switch call.Method {
	case "Load":
		err = s.sender.Load(call.Index, call.Layer)
	case "Offer":
		reply.Offer, err = s.sender.Offer(call.To, call.Rows, call.Width)
	case "Send":
		reply.IDs, err = s.sender.Send(call.Job, call.Slot)
	case "CloseOutlet":
		err = s.sender.CloseOutlet()
	}
	return err
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

func serveAsSender(number string) error {
	ids, errDevices := Devices()
	i, errNumber := strconv.Atoi(number)
	if err := errors.Join(errDevices, errNumber); err != nil {
		return err
	}
	d, err := Open[float32](ids[i], Options{})
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	if err = server.Register(SenderServer{localSender[float32]{d.(*device[float32])}}); err == nil {
		server.ServeConn(pipes{os.Stdin, os.Stdout})
	}
	return errors.Join(err, d.Close())
}

func newRemoteSender(t *testing.T, number int) *remoteSender {
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), senderVariable+"="+strconv.Itoa(number)), os.Stderr
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	require.NoError(t, errors.Join(errIn, errOut, cmd.Start()))
	s := &remoteSender{rpc.NewClient(pipes{out, in}), cmd}
	t.Cleanup(func() {
		if s.Close(); cmd.ProcessState == nil {
			require.NoError(t, cmd.Wait())
		}
	})
	return s
}

func (s *remoteSender) do(call SenderCall) (reply SenderReply, err error) {
	err = s.Call("SenderServer.Do", call, &reply)
	return reply, err
}

func (s *remoteSender) Load(index int, l *sparse.Layer) error {
	_, err := s.do(SenderCall{Method: "Load", Index: index, Layer: l})
	return err
}

func (s *remoteSender) Offer(to []byte, rows, width int) ([]byte, error) {
	reply, err := s.do(SenderCall{Method: "Offer", To: to, Rows: rows, Width: width})
	return reply.Offer, err
}

func (s *remoteSender) Send(job stage.Job[float32], slot stage.Slot) ([]int, error) {
	reply, err := s.do(SenderCall{Method: "Send", Job: job, Slot: slot})
	return reply.IDs, err
}

func (s *remoteSender) CloseOutlet() error {
	_, err := s.do(SenderCall{Method: "CloseOutlet"})
	return err
}

func runLocalLinks[T sparse.Float](t *testing.T, from ID, senderBudget, receiverBudget int) {
	stagetest.RunLinks(t, func(t *testing.T) (stagetest.Sender[T], stage.Device[T]) {
		receiver, err := open[T](firstDevice(t), Options{}, receiverBudget)
		require.NoError(t, err)
		return newLocalSender[T](t, from, senderBudget), receiver
	}, stagetest.Options{})
}

func runRemoteLinks(t *testing.T, from int) {
	stagetest.RunLinks(t, func(t *testing.T) (stagetest.Sender[float32], stage.Device[float32]) {
		return newRemoteSender(t, from), openFirst[float32](t)
	}, stagetest.Options{})
}

func TestLinks(t *testing.T) {
	id := firstDevice(t)
	t.Run("float32", func(t *testing.T) { runLocalLinks[float32](t, id, 0, 0) })
	t.Run("float64", func(t *testing.T) { runLocalLinks[float64](t, id, 0, 0) })
	// The sender then fills a slot in several pieces, and the receiver reads it in others.
	t.Run("pieces", func(t *testing.T) { runLocalLinks[float32](t, id, 800<<10, 150<<10) })
	t.Run("processes", func(t *testing.T) { runRemoteLinks(t, 0) })
}

func TestLinksBetweenTwoDevices(t *testing.T) {
	firstDevice(t)
	ids, _ := Devices()
	if len(ids) < 2 {
		t.Skip("there is one device")
	}
	if err := newLink(t, newLocalSender[float32](t, ids[1], 0)).connect(); err != nil {
		require.ErrorContains(t, err, "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED")
		t.Skip(err)
	}
	t.Run("threads", func(t *testing.T) { runLocalLinks[float32](t, ids[1], 0, 0) })
	t.Run("processes", func(t *testing.T) { runRemoteLinks(t, 1) })
}

// A smallLink has one small layer on each side.
type smallLink struct{ *stagetest.Link[float32] }

func newLink(t *testing.T, sender stagetest.Sender[float32]) smallLink {
	r, _ := newRig(t, Options{}, 0)
	return smallLink{&stagetest.Link[float32]{Rig: r, Sender: sender}}
}

func (l smallLink) connect() error { return l.Connect(1, smallLayer(l.Rig), smallLayer(l.Rig)) }

func (l smallLink) receiver() *device[float32] { return l.Device.(*device[float32]) }

func TestALinkComesOutOfTheBudget(t *testing.T) {
	const budget = 1200 << 10
	s := newLocalSender[float32](t, firstDevice(t), budget)
	l := newLink(t, s)
	require.NoError(t, l.connect())
	require.NoError(t, l.Pass(false, l.Dense(700, 64)))
	require.LessOrEqual(t, s.resident+s.outlet.bytes+depth*s.executors[0].sizes.footprint(), budget)

	// A receiver of this process learns that the slots are gone, and does not read them.
	job, slots := l.Send(l.Dense(5, 64))
	require.NoError(t, s.CloseOutlet())
	_, err := l.receiver().RunLinked(t.Context(), job, slots)
	require.ErrorIs(t, err, errOutletClosed)

	require.Equal(t, budget, s.budget)
	_, err = s.Offer(s.Address(), 1000, 64)
	require.ErrorContains(t, err, "a link for batches of 1000 rows needs 786432 bytes")
}

// make stress-gpu runs this, for the calls that share memory with another process.
func TestManyHandovers(t *testing.T) {
	l := newLink(t, newRemoteSender(t, 0))
	require.NoError(t, l.connect())
	for i := range 20 {
		require.NoError(t, l.Pass(false, l.Dense(1+i, 64), l.Dense(3, 64)))
	}
	require.NoError(t, errors.Join(l.receiver().CloseInlet(), l.Sender.CloseOutlet()))
}
