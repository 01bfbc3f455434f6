package plan

import (
	"math"
	"math/bits"
	"slices"

	"github.com/millrace-hpc/millrace/internal/stage"
)

// What one layer takes while it is read, checked and analysed, besides its copy on the device.
const (
	readEdgeBytes     = 12
	analysisEdgeBytes = 8
	readNeuronBytes   = 80
)

const (
	// queueBatches bounds the batches that wait at either end of a stage.
	queueBatches = 8
	// rowBytes is what a row takes besides its values: its number, and its offset or its place in a sort.
	rowBytes = 40
	// bufferSlack allows for buffers that have grown in steps.
	bufferSlack = 1.25
	// mostGuessedEntries bounds the non-zeros that an input is taken to have if none was
	// sampled. To suppose wide ones dense could refuse a job that fits.
	mostGuessedEntries = 1 << 14
)

// Bytes returns what a layer takes once it is loaded.
func (l *Layer) Bytes(f stage.Footprint) float64 { return float64(l.CPUBytes) * f.Layer }

// ReadingBytes returns what a layer takes on its way to the device.
func (l *Layer) ReadingBytes(o Options) float64 {
	bytes := float64(readEdgeBytes*l.Edges + max(analysisEdgeBytes*l.Edges, l.Scratch) + readNeuronBytes*l.Out)
	if o.Fold {
		return 2 * bytes // it waits for the next, and is copied
	}
	return bytes
}

// A shape is all that a plan can give up to save memory.
type shape struct {
	batch, window int
	threads       int // the most that any rank has
}

// leanest is the shape that needs least.
var leanest = shape{batch: 1, window: 1, threads: 1}

// A memoryModel predicts the most host memory that a rank needs.
type memoryModel struct {
	Options
	sums []float64 // sums[i] is the CPUBytes of the layers before i
	// By layer: the neurons on its wider side, and its ReadingBytes.
	widths, reading maxima
	// By layer, and then for the output: the bytes that enter it for each live row, and
	// the most that do for each input.
	perLiveRow, perInput maxima
}

// newMemoryModel takes what the sample showed from the model of time, which may be nil.
func newMemoryModel(layers []Layer, time *model, o Options) *memoryModel {
	m := &memoryModel{Options: o, sums: []float64{0}}
	element, entries := float64(o.ElementBytes), 0.0
	if time != nil {
		if entries = time.entries(); time.sample.Rows == 0 {
			entries = min(entries, mostGuessedEntries)
		}
	}
	var widths, reading []float64
	perLiveRow, in := []float64{rowBytes + entries*(4+element)}, layers[0].In
	for i, l := range layers {
		m.sums = append(m.sums, m.sums[i]+float64(l.CPUBytes))
		widths, reading = append(widths, float64(max(in, l.Neurons))), append(reading, l.ReadingBytes(o))
		perLiveRow, in = append(perLiveRow, rowBytes+element*float64(l.Neurons)), l.Neurons
	}
	if perLiveRow[len(layers)] = rowBytes; o.Values {
		perLiveRow[len(layers)] += element * float64(layers[len(layers)-1].Out)
	}
	perInput := slices.Clone(perLiveRow)
	if time != nil {
		for i, share := range time.mostLive {
			perInput[i] *= share
		}
	}
	m.widths, m.reading, m.perLiveRow, m.perInput = newMaxima(widths), newMaxima(reading), newMaxima(perLiveRow), newMaxima(perInput)
	return m
}

// batch returns the most that a batch takes where it enters any of some layers. All
// the rows of a very small one may be live, whatever the sample showed.
func (m *memoryModel) batch(entering Span, rows int) float64 {
	const verySmall = 8
	return max(float64(rows)*m.perInput.over(entering), float64(min(rows, verySmall))*m.perLiveRow.over(entering))
}

// ends returns the most that a batch takes as inputs, and as results.
func (m *memoryModel) ends(rows int) (input, output float64) {
	last := m.all().End
	return m.batch(Span{0, 1}, rows), m.batch(Span{last, last + 1}, rows)
}

func (m *memoryModel) all() Span { return Span{0, len(m.sums) - 1} }

// layers returns the host memory that a device takes to hold a span.
func (m *memoryModel) layers(f stage.Footprint, s Span) float64 {
	return max((m.sums[s.End]-m.sums[s.First])*f.Layer-f.Own, 0)
}

// tiles returns what one thread holds for jobs of so many rows. A tile of rows goes back and
// forth between two buffers, or three in a residual block. At some layers, ever further
// apart, another waits for live rows to fill it.
func (m *memoryModel) tiles(f stage.Footprint, s Span, rows int) float64 {
	layers := s.End - s.First
	inJob := int(math.Ceil(float64(rows*m.ElementBytes) / max(f.Tile, 1)))
	return float64(min(1+layers, 4*bits.Len(uint(layers)), 2+inJob)) * f.Tile * m.widths.over(s)
}

// batches returns what a stage's rows take, as they wait, are computed and leave.
func (m *memoryModel) batches(r *Rank, s Span, sh shape) float64 {
	// Charging for every place within the span, and not only its ends, keeps a part of a span
	// from needing more than the whole. A first stage is spared that, unless it merges rows there.
	each := m.batch(Span{s.First, s.End + 1}, sh.batch)
	if s.First == 0 && !m.Fold {
		each = max(m.batch(Span{0, 1}, sh.batch), m.batch(Span{s.End, s.End + 1}, sh.batch))
	}
	// A job's results are gathered by each thread, and then copied together.
	held := min(sh.window, 2*queueBatches+2) + 2*min(r.Depth, sh.window)
	return bufferSlack * float64(held) * each
}

// collecting returns a rank's part of what rank 0 holds: the inputs that are in flight,
// and the results that wait for earlier ones. Ranks in its process help to pay.
func (m *memoryModel) collecting(r *Rank, sh shape, copies int) float64 {
	if !r.Budget.WithRoot {
		return 0
	}
	const waitingWindows = 2
	input, output := m.ends(sh.batch)
	return float64(copies*sh.window) * (input + waitingWindows*output) / float64(r.Budget.Sharing)
}

// need returns the most that a rank holds, besides its program, in one of so many copies.
func (m *memoryModel) need(r *Rank, s Span, sh shape, copies int) float64 {
	// A stage may merge thin batches into a job of one and a half.
	tiles := m.tiles(r.Footprint, s, sh.batch+sh.batch/2)
	running := float64(min(r.Footprint.Threads, sh.threads))*tiles + m.batches(r, s, sh) + m.collecting(r, sh, copies)
	return m.layers(r.Footprint, s) + max(m.reading.over(s), running)
}

// maxima is a sparse table: maxima[k][i] is the greatest of the 2ᵏ values from i on.
type maxima [][]float64

func newMaxima(values []float64) maxima {
	m := maxima{values}
	for half := 1; 2*half <= len(values); half *= 2 {
		halves := m[len(m)-1]
		wholes := make([]float64, len(halves)-half)
		for i := range wholes {
			wholes[i] = max(halves[i], halves[i+half])
		}
		m = append(m, wholes)
	}
	return m
}

// over returns the greatest value in a span that is not empty.
func (m maxima) over(s Span) float64 {
	k := bits.Len(uint(s.End-s.First)) - 1
	return max(m[k][s.First], m[k][s.End-1<<k])
}
