package stagetest

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Sender is the device at the sending end of a link, which may be in another process.
type Sender[T sparse.Float] interface {
	Load(index int, layer *sparse.Layer) error
	Offer(to []byte, rows, width int) ([]byte, error)
	// Send runs a job into a slot, and returns the IDs of the rows there.
	Send(job stage.Job[T], slot stage.Slot) ([]int, error)
	CloseOutlet() error
}

// linkRows is how many rows the slots of the suite's links hold.
const linkRows = 700

// RunLinks is the conformance suite of [stage.Linker]. Each case opens a sender and a receiver.
func RunLinks[T sparse.Float](t *testing.T, open func(t *testing.T) (Sender[T], stage.Device[T]), options Options) {
	for _, c := range []struct {
		name string
		test func(*Link[T])
	}{
		{"RowCounts", linkedRowCounts[T]},
		{"Parts", linkedParts[T]},
		{"Steps", linkedSteps[T]},
		{"Refusals", linkedRefusals[T]},
	} {
		t.Run(c.name, func(t *testing.T) {
			sender, receiver := open(t)
			l := &Link[T]{Rig: NewRig(t, receiver, options), Sender: sender}
			c.test(l)
			require.NoError(t, l.linker().CloseInlet())
			require.NoError(t, sender.CloseOutlet())
		})
	}
}

// A Link is a rig whose device gets its rows from a sender.
type Link[T sparse.Float] struct {
	*Rig[T]
	Sender Sender[T]

	cut, end int // the sender has the layers before cut
}

func (l *Link[T]) linker() stage.Linker[T] { return l.Device.(stage.Linker[T]) }

// Connect gives the first cut layers to the sender and the rest to the receiver, and links them.
func (l *Link[T]) Connect(cut int, layers ...*sparse.Layer) error {
	l.cut, l.end = cut, len(layers)
	for i, layer := range layers[:cut] {
		require.NoError(l, l.Sender.Load(i, layer))
		l.remember(i, layer)
	}
	l.Load(cut, layers[cut:]...)
	offer, err := l.Sender.Offer(l.linker().Address(), linkRows, layers[cut].In)
	if err != nil {
		return err
	}
	return l.linker().Accept(l.Context(), offer)
}

// Send runs each part through the sender, into a slot of its own. It returns the receiver's job.
func (l *Link[T]) Send(parts ...stage.Rows[T]) (stage.Job[T], stage.Slots) {
	job, slots := l.Job(l.cut, l.end), stage.Slots{Read: func(stage.Slot) error { return nil }}
	job.DropFrom = 0
	for i, part := range parts {
		slot := stage.Slot(stage.LinkSlots - i)
		ids, err := l.Sender.Send(l.Job(0, l.cut, part), slot)
		require.NoError(l, err)
		job.In, slots.In = append(job.In, stage.Rows[T]{Width: l.layers[l.cut].In, IDs: ids}), append(slots.In, slot)
	}
	return job, slots
}

// Pass takes parts through both devices, in one job of the receiver's, and says what is wrong.
func (l *Link[T]) Pass(idsOnly bool, parts ...stage.Rows[T]) error {
	job, slots := l.Send(parts...)
	var read []stage.Slot
	job.IDsOnly, slots.Read = idsOnly, func(s stage.Slot) error { read = append(read, s); return nil }
	if top := 2; idsOnly && l.Device.Info().FindsBest(top, l.layers[job.End-1].Out) {
		job.Top = top
	}
	if _, err := l.linker().RunLinked(l.Context(), job, slots); err != nil {
		return err
	}
	require.ElementsMatch(l, slots.In, read, "each slot must be given back once")
	job.First, job.In = 0, parts
	return l.compare(job)
}

// The sender's rows die, and so reach the slot out of order.
func linkedRowCounts[T sparse.Float](l *Link[T]) {
	require.NoError(l, l.Connect(3, l.fading(6)...))
	for _, count := range []int{0, 1, 31, 32, 33, linkRows} {
		rows := l.Dense(count, l.layers[0].In)
		require.NoError(l, cmp.Or(l.Pass(false, rows), l.Pass(true, Sparse(rows))), "%d rows", count)
	}
	job, _ := l.Send(l.Dense(200, l.layers[0].In))
	require.False(l, slices.IsSorted(job.In[0].IDs), "the case must reorder rows")
}

func linkedParts[T sparse.Float](l *Link[T]) {
	require.NoError(l, l.Connect(1, l.mixed(2)...))
	for _, counts := range [][]int{{1, 1, 1}, {32, 64, 5}, {45, 0, 150}, {0, 19, 0}, {300, 300, 300}} {
		var parts []stage.Rows[T]
		for _, count := range counts {
			parts = append(parts, l.Dense(count, mixedWidth))
		}
		require.NoError(l, l.Pass(false, parts...), "parts of %v rows", counts)
	}
}

func linkedSteps[T sparse.Float](l *Link[T]) {
	layers := l.mixed(6)
	for i, layer := range layers {
		if layer.Activation = sparse.Tanh; i%3 == 0 {
			layer.Residual, layer.LayerNorm, layer.Epsilon = 3, true, 1e-5
		}
	}
	require.NoError(l, l.Connect(3, layers...))
	require.NoError(l, l.Pass(false, l.Dense(70, mixedWidth), l.Dense(9, mixedWidth)))
}

func linkedRefusals[T sparse.Float](l *Link[T]) {
	require.ErrorContains(l, l.linker().Accept(l.Context(), []byte("nonsense")), "damaged")
	require.NoError(l, l.Connect(1, l.mixed(2)...))
	_, err := l.Sender.Offer(l.linker().Address(), 1, mixedWidth)
	require.ErrorContains(l, err, "already has an outlet")
	_, err = l.Sender.Send(l.Job(0, 1, l.Dense(2*linkRows, mixedWidth)), 1)
	require.ErrorContains(l, err, "do not fit a link's slot")
	_, err = l.Sender.Send(l.Job(0, 1, l.Dense(1, mixedWidth)), stage.LinkSlots+1)
	require.ErrorContains(l, err, "has no slot")

	job, slots := l.Send(l.Dense(5, mixedWidth))
	slots.Out = 1
	_, err = l.linker().RunLinked(l.Context(), job, slots)
	require.ErrorContains(l, err, "has no outlet")
	require.NoError(l, l.Pass(false, l.Dense(40, mixedWidth)))
}
