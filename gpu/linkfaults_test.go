//go:build cuda && standin

package gpu

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
)

// eachSender runs a test with a sender on the second device, in this process and in another.
// A fault that the test then plants is the receiver's alone.
func eachSender(t *testing.T, test func(*testing.T, stagetest.Sender[float32])) {
	t.Run("threads", func(t *testing.T) {
		ids, err := Devices()
		require.NoError(t, err)
		test(t, newLocalSender[float32](t, ids[1], 0))
	})
	t.Run("processes", func(t *testing.T) { test(t, newRemoteSender(t, 1)) })
}

func TestAMissingEventIsCaught(t *testing.T) {
	t.Run("in the proof", func(t *testing.T) {
		eachSender(t, func(t *testing.T, s stagetest.Sender[float32]) {
			t.Setenv("MILLRACE_STANDIN_FAIL", "cuEventQuery:1:ignore")
			l := newLink(t, s)
			require.ErrorContains(t, l.connect(), "the test pattern did not arrive intact through slot 3")
			require.NoError(t, s.CloseOutlet())
		})
	})
	t.Run("in a job", func(t *testing.T) {
		eachSender(t, func(t *testing.T, s stagetest.Sender[float32]) {
			l := newLink(t, s)
			require.NoError(t, l.connect())
			require.NoError(t, l.Pass(false, l.Dense(40, 64)))

			// An event that was never recorded has passed, so the receiver does not wait.
			d := l.receiver()
			filled := &d.inlet.filled[stage.LinkSlots-1]
			senders := *filled
			require.NoError(t, d.context.Do(func(c *driver.Calls) { *filled = c.NewEvent(false) }))
			require.ErrorContains(t, l.Pass(false, l.Dense(40, 64)), "output row 0")
			require.NoError(t, d.context.Do(func(c *driver.Calls) { c.DestroyEvent(filled) }))
			*filled = senders
		})
	})
	t.Run("after an upload", func(t *testing.T) {
		t.Setenv("MILLRACE_STANDIN_FAIL", "cuStreamWaitEvent:1:ignore")
		r, _ := newRig(t, Options{}, 0)
		r.Load(0, smallLayer(r))
		require.ErrorContains(t, r.Try(r.Job(0, 1, r.Dense(40, 64))), "output row 0")
	})
}

func TestAPeerThatDies(t *testing.T) {
	for name, filled := range map[string]bool{"before its slot is filled": false, "afterwards": true} {
		t.Run(name, func(t *testing.T) {
			s := newRemoteSender(t, 0)
			l := newLink(t, s)
			require.NoError(t, l.connect())
			job, slots := l.Send(l.Dense(5, 64))
			if filled {
				_, err := l.receiver().RunLinked(t.Context(), job, slots)
				require.NoError(t, err)
			}
			require.NoError(t, s.process.Process.Kill())
			require.Error(t, s.process.Wait())

			// The channel or the launcher would end the context.
			limit, want := 50*time.Millisecond, context.DeadlineExceeded.Error()
			if filled {
				limit, want = time.Minute, "cuMemcpyDtoDAsync: "
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			_, err := l.receiver().RunLinked(ctx, job, slots)
			require.ErrorContains(t, err, want)
		})
	}
}

// The stand-in must end a process that frees slots too early, and a device that is closed
// after a failure must not be one.
func TestSlotsOutliveTheirMapping(t *testing.T) {
	if os.Getenv("MILLRACE_TEST_FREE_EARLY") != "" {
		l := newLink(t, newRemoteSender(t, 0))
		require.NoError(t, cmp.Or(l.connect(), l.Sender.CloseOutlet()))
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	cmd.Env = append(os.Environ(), "MILLRACE_TEST_FREE_EARLY=1")
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "memory was freed while another process had it mapped")

	s := newRemoteSender(t, 0)
	require.NoError(t, newLink(t, s).connect())
	require.NoError(t, cmp.Or(s.Close(), s.process.Wait()))
}

// TestEveryCallOfALinkCanFail fails each call of some names in turn: of a receiver, of a sender,
// and of a device that makes graphs.
// The stand-in ends the process if anything is left when a context is released.
func TestEveryCallOfALinkCanFail(t *testing.T) {
	ids, err := Devices()
	require.NoError(t, err)
	r, _ := newRig(t, Options{}, 0) // which also keeps faults from the first device
	layer, rows := smallLayer(r), r.Dense(3, 64)
	job := r.Job(0, 1, rows)

	live := func(life func(localSender[float32]) error) (err error) {
		d, err := open[float32](ids[1], Options{}, 16<<20)
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, d.Close()) }()
		faulty := localSender[float32]{d.(*device[float32])}
		if err := faulty.Load(0, layer); err != nil {
			return err
		}
		return life(faulty)
	}
	sweep := func(calls []string, life func(localSender[float32]) error) {
		for _, call := range calls {
			for _, kind := range []string{"once", "lost"} {
				for n := 1; ; n++ {
					t.Setenv("MILLRACE_STANDIN_FAIL", fmt.Sprintf("%s:%d:%s", call, n, kind))
					err := live(life)
					if err == nil {
						require.Greater(t, n, 1, "%s was never called, or its failure was swallowed", call)
						break
					}
					require.Regexp(t, `^`+ids[1].Name+` \(`+ids[1].UUID+`\): `+call+`.*: .* \(CUDA_ERROR_\w+\)$`, err.Error())
				}
			}
		}
	}
	receiveFrom := func(s stagetest.Sender[float32]) func(localSender[float32]) error {
		require.NoError(t, s.Load(0, layer))
		return func(d localSender[float32]) error {
			offer, err := s.Offer(d.Address(), 32, 64)
			require.NoError(t, err)
			defer func() { require.NoError(t, s.CloseOutlet()) }()
			if err := d.Accept(t.Context(), offer); err != nil {
				return err
			}
			sent, err := s.Send(job, 1)
			require.NoError(t, err)
			_, err = d.RunLinked(t.Context(), r.Job(0, 1, stage.Rows[float32]{Width: 64, IDs: sent}),
				stage.Slots{In: []stage.Slot{1}, Read: func(stage.Slot) error { return nil }})
			return cmp.Or(err, d.CloseInlet())
		}
	}
	remote := receiveFrom(newRemoteSender(t, 0))
	sweep([]string{"cuCtxEnablePeerAccess", "cuMemcpyPeerAsync", "cuEventQuery"}, receiveFrom(newLocalSender[float32](t, ids[0], 0)))
	sweep([]string{"cuIpcOpenMemHandle", "cuIpcOpenEventHandle", "cuMemcpyDtoDAsync", "cuIpcCloseMemHandle"}, remote)
	sweep([]string{"cuIpcGetMemHandle", "cuIpcGetEventHandle", "cuMemAlloc", "cuMemcpyDtoDAsync"}, func(d localSender[float32]) error {
		_, err := d.Offer([]byte("another process"), 32, 64)
		if err == nil {
			_, err = d.Send(job, 1)
		}
		return cmp.Or(err, d.CloseOutlet())
	})
	sweep([]string{"cuGraphCreate", "cuGraphAddKernelNode", "cuGraphInstantiate", "cuGraphLaunch", "cuGraphExecDestroy"}, func(d localSender[float32]) (err error) {
		const layers = 7
		for i := 1; i < layers && err == nil; i++ {
			err = d.Load(i, layer)
		}
		for i := 0; i <= depth && err == nil; i++ {
			_, err = d.Run(t.Context(), r.Job(0, layers, rows))
		}
		return err
	})
}
