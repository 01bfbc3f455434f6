package transfer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

const width = 1024

// RowBytes is the size of one row. Sizes are rounded up to whole rows.
const RowBytes = 4 * width

// The layers' indices.
const (
	sink   = iota // reads a wide row, and writes one neuron
	source        // reads one neuron, and writes a wide row
)

// A meter measures one rank's device.
type meter struct {
	group  *collectives.Group
	device stage.Device[float32]
}

// newMeter loads its layers on a device that holds none.
func newMeter(group *collectives.Group, device stage.Device[float32]) (*meter, error) {
	for index, l := range []*sparse.Layer{sink: fan(width, 1), source: fan(1, width)} {
		analyzed, err := layout.Of(l)
		if err == nil {
			err = device.Load(index, analyzed)
		}
		if err != nil {
			return nil, err
		}
	}
	return &meter{group, device}, nil
}

// fan returns a layer that copies its first source to every output.
func fan(in, out int) *sparse.Layer {
	l := &sparse.Layer{In: in, Out: out, Source: make([]int32, out), Weight: slices.Repeat([]float64{1}, out)}
	for j := range int64(out + 1) {
		l.Start = append(l.Start, j)
	}
	return l
}

// measure times transfers of the given rows. Every rank must call it alike.
func (m *meter) measure(ctx context.Context, rows, iterations int) (r Rates, err error) {
	r.Bytes = rows * RowBytes
	in, out := newJob(sink, rows, width), newJob(source, rows, 1)
	rank, key := m.group.Rank(), m.group.Key("transfer")

	upload := func(ctx context.Context) error { return m.run(ctx, in) }
	download := func(ctx context.Context) error { return m.run(ctx, out) }
	send := func(ctx context.Context) error {
		if err := download(ctx); err != nil {
			return err
		}
		return collectives.Send(ctx, key, rank+1, out.Out.Values)
	}
	receive := func(ctx context.Context) error {
		if _, _, err := collectives.RecvInto(ctx, key, rank-1, in.In[0].Values); err != nil {
			return err
		}
		return upload(ctx)
	}

	rate := func(steps ...step) float64 {
		if err != nil {
			return 0
		}
		// The first round allocates the device's buffers and touches the host's.
		var took time.Duration
		if _, err = m.repeat(ctx, 1, steps); err == nil {
			took, err = m.repeat(ctx, iterations, steps)
		}
		return float64(r.Bytes) * float64(iterations) / float64(took.Nanoseconds())
	}
	r.HostToDevice, r.DeviceToHost = rate(upload), rate(download)
	if m.group.Size() == 1 || err != nil {
		return r, err
	}
	hops := func(receive, send step) []step {
		switch rank {
		case 0:
			return []step{send}
		case m.group.Size() - 1:
			return []step{receive}
		}
		return []step{receive, send}
	}
	if r.StageToStage = rate(hops(receive, send)...); err != nil {
		return r, err
	}

	traffic := ranks.Traffic{Receives: rank > 0, Sends: rank+1 < m.group.Size(), Rows: rows, Width: width}
	links, err := ranks.OpenLinks(ctx, m.group, m.device, traffic)
	if err != nil {
		return r, err
	}
	if traffic.Sends && !links.Sending {
		r.WhyHost = cmp.Or(links.WhyNot, fmt.Sprintf("ranks %d and %d are on different machines", rank, rank+1))
	}
	if r.WhyHost, err = ranks.FirstReason(ctx, m.group.Key("transfer links"), r.WhyHost); r.WhyHost == "" {
		r.DeviceToDevice = rate(hops(m.receiveLinked(links, in), m.sendLinked(links, out))...)
	}
	if err != nil {
		return r, err
	}
	return r, links.Close(ctx)
}

// sendLinked runs a job into a slot, and sends the rows' IDs and the slot's number.
func (m *meter) sendLinked(links *ranks.Links[float32], job stage.Job[float32]) step {
	return func(ctx context.Context) error {
		slot, err := links.TakeSlot(ctx)
		if err != nil {
			return err
		}
		if _, err := links.Run(ctx, job, nil, slot); err != nil {
			return err
		}
		return collectives.Send(ctx, m.group.Key("transfer notice"), m.group.Rank()+1, append(job.Out.IDs, int(slot)))
	}
}

// receiveLinked runs a job on the rows that the rank before has sent.
func (m *meter) receiveLinked(links *ranks.Links[float32], job stage.Job[float32]) step {
	return func(ctx context.Context) error {
		notice, _, err := collectives.Recv[int](ctx, m.group.Key("transfer notice"), m.group.Rank()-1)
		if err != nil {
			return err
		}
		rows := len(notice) - 1
		job.In = []stage.Rows[float32]{{Width: width, IDs: notice[:rows]}}
		_, err = links.Run(ctx, job, []stage.Slot{stage.Slot(notice[rows])}, 0)
		return err
	}
}

func newJob(layer, rows, width int) stage.Job[float32] {
	in := stage.Rows[float32]{Width: width, IDs: make([]int, rows), Values: slices.Repeat([]float32{1}, rows*width)}
	for i := range in.IDs {
		in.IDs[i] = i
	}
	return stage.Job[float32]{
		First: layer, End: layer + 1, DropFrom: layer + 1, IDsOnly: layer == sink,
		In: []stage.Rows[float32]{in}, Out: new(stage.Rows[float32]),
	}
}

func (m *meter) run(ctx context.Context, job stage.Job[float32]) error {
	_, err := m.device.Run(ctx, job)
	return err
}

type step func(context.Context) error

// repeat runs each step n times, side by side, and returns the slowest rank's time.
func (m *meter) repeat(ctx context.Context, n int, steps []step) (time.Duration, error) {
	key := m.group.Key("transfer clock")
	if err := collectives.Barrier(ctx, key); err != nil {
		return 0, err
	}
	began := time.Now()
	all, stepCtx := errgroup.WithContext(ctx)
	all.SetLimit(m.device.Info().Depth)
	for _, step := range steps {
		all.Go(panics.Guard(func() (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = step(stepCtx)
			}
			return err
		}))
	}
	if err := all.Wait(); err != nil {
		return 0, err
	}
	took := []int64{int64(time.Since(began))}
	err := collectives.AllReduce(ctx, key, took, collectives.Max)
	return time.Duration(took[0]), err
}
