package pipeline

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig runs a pipeline on CPU devices.
type rig[T sparse.Float] struct {
	ranks, threads int
	network        sparse.Network
	options        Options[T]
	// tamper, if set, may change what one rank is given.
	tamper func(rank int, mine *rig[T], device stage.Device[T]) stage.Device[T]
}

// try runs the rig in this process, and calls use from the test's goroutine.
func (r rig[T]) try(t testing.TB, use func(context.Context, *Pipeline[T])) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	opened, used, ended := make(chan *Pipeline[T]), make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- collectives.Run(ctx, r.ranks, func(ctx context.Context, group *collectives.Group) error {
			return r.rank(ctx, group, func(_ context.Context, p *Pipeline[T]) {
				opened <- p
				<-used
			})
		})
	}()
	select {
	case p := <-opened:
		func() {
			defer close(used)
			use(ctx, p)
		}()
		return <-ended
	case err := <-ended:
		return err
	}
}

func (r rig[T]) run(t testing.TB, use func(context.Context, *Pipeline[T])) {
	t.Helper()
	require.NoError(t, r.try(t, use))
}

// rank plays one rank of the rig.
func (r rig[T]) rank(ctx context.Context, group *collectives.Group, use func(context.Context, *Pipeline[T])) error {
	device, err := cpu.Open[T](cpu.Options{Threads: max(r.threads, 1)})
	if err != nil {
		return err
	}
	defer device.Close()
	if r.tamper != nil {
		device = r.tamper(group.Rank(), &r, device)
	}
	if group.Rank() != 0 {
		return Serve(ctx, group, device, r.network, r.options)
	}
	p, err := Open(ctx, group, device, r.network, r.options)
	if err != nil {
		return err
	}
	use(ctx, p)
	return p.Close()
}

// infer returns what the rig makes of some inputs.
func (r rig[T]) infer(t testing.TB, inputs *sparse.Batch[T]) (out *sparse.Output[T], report Report) {
	t.Helper()
	r.run(t, func(ctx context.Context, p *Pipeline[T]) {
		var err error
		out, err = p.Infer(ctx, inputs)
		require.NoError(t, err)
		report = p.Report()
	})
	return out, report
}

// hooked is a device that calls a function around each job.
type hooked[T sparse.Float] struct {
	stage.Device[T]
	run func(job stage.Job[T], do func() (time.Duration, error)) (time.Duration, error)
}

func (h hooked[T]) Run(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	return h.run(job, func() (time.Duration, error) { return h.Device.Run(ctx, job) })
}

func requireReference[T sparse.Float](t testing.TB, network sparse.Network, inputs *sparse.Batch[T], got *sparse.Output[T]) {
	t.Helper()
	want, err := sparse.Reference(t.Context(), network, inputs)
	require.NoError(t, err)
	require.Equal(t, []int{want.Rows, want.Width}, []int{got.Rows, got.Width})
	require.Equal(t, fmt.Sprint(want.Live), fmt.Sprint(got.Live))
	require.Len(t, got.Values, len(want.Values))
	for i, x := range want.Values {
		if diff := float64(got.Values[i]) - x; !(diff*diff <= 1e-8*(1+x*x)) {
			t.Fatalf("row %d, neuron %d: got %v, want %v", want.Live[i/want.Width], i%want.Width, got.Values[i], x)
		}
	}
}

func stackOf(t testing.TB, network sparse.Network) (stack sparse.Stack) {
	for l, err := range network.Layers(t.Context(), 0, network.Len()) {
		require.NoError(t, err)
		stack = append(stack, l)
	}
	return stack
}

func randomNetwork(t testing.TB, width, layers int, bias float64) sparse.Stack {
	network, err := generate.Random(width, layers, 7)
	require.NoError(t, err)
	network.Bias = bias
	return stackOf(t, network)
}

func radixNet(t testing.TB, width, layers int) sparse.Stack {
	network, err := generate.RadixNet(width, layers)
	require.NoError(t, err)
	return stackOf(t, network)
}

func randomInputs[T sparse.Float](t testing.TB, rows, width int) *sparse.Batch[T] {
	inputs, err := generate.Inputs[T](rows, width, 3)
	require.NoError(t, err)
	batch, err := inputs.Slice(0, rows)
	require.NoError(t, err)
	return batch
}

// diagonal returns a layer that multiplies each neuron by a weight.
func diagonal(width int, weight, bias float64) *sparse.Layer {
	l := &sparse.Layer{In: width, Out: width, Start: []int64{0}, Bias: []float64{bias}}
	for j := range width {
		l.Start, l.Source, l.Weight = append(l.Start, int64(j+1)), append(l.Source, int32(j)), append(l.Weight, weight)
	}
	return l
}

// column returns rows whose only entry is at neuron 0, and is absent if zero.
func column(width int, values ...float32) *sparse.Batch[float32] {
	b := &sparse.Batch[float32]{Width: width, Start: []int64{0}}
	for _, x := range values {
		if x != 0 {
			b.Index, b.Value = append(b.Index, 0), append(b.Value, x)
		}
		b.Start = append(b.Start, int64(len(b.Index)))
	}
	return b
}
