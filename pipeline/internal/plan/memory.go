package plan

import (
	"math"
	"math/bits"

	"github.com/millrace-hpc/millrace/internal/stage"
)

// What one layer takes while it is read, checked and analysed, besides its copy on the device.
const (
	readEdgeBytes   = 20
	readNeuronBytes = 80
)

const (
	// queueBatches bounds the batches that wait at either end of a stage.
	queueBatches = 8
	// rowBytes is what a row takes besides its values: its number, and its offset or its place in a sort.
	rowBytes = 40
	// bufferSlack allows for buffers that have grown in steps.
	bufferSlack = 1.25
)

// Bytes returns what a layer takes once it is loaded.
func (l *Layer) Bytes(f stage.Footprint) float64 { return float64(l.CPUBytes) * f.Layer }

// ReadingBytes returns what a layer takes on its way to the device.
func (l *Layer) ReadingBytes(o Options) float64 {
	bytes := float64(readEdgeBytes*l.Edges + readNeuronBytes*l.Out)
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

// A memoryModel predicts the most host memory that a rank needs. Unlike the model of
// time, it assumes that no row dies, since the sample may mislead.
type memoryModel struct {
	Options
	sums []float64 // sums[i] is the CPUBytes of the layers before i
	// By layer: the neurons on its wider side, its ReadingBytes, and the bytes of a row that enters it.
	widths, reading, entering maxima
	input, output             float64 // bytes of a row
}

// newMemoryModel is told how many non-zeros an input row has.
func newMemoryModel(layers []Layer, entries float64, o Options) *memoryModel {
	element := float64(o.ElementBytes)
	m := &memoryModel{Options: o, sums: make([]float64, 1, len(layers)+1), input: rowBytes + entries*(4+element), output: rowBytes}
	if o.Values {
		m.output += element * float64(layers[len(layers)-1].Out)
	}
	var widths, reading []float64
	entering, in := []float64{m.input}, layers[0].In
	for i, l := range layers {
		m.sums = append(m.sums, m.sums[i]+float64(l.CPUBytes))
		widths, reading = append(widths, float64(max(in, l.Neurons))), append(reading, l.ReadingBytes(o))
		entering, in = append(entering, rowBytes+element*float64(l.Neurons)), l.Neurons
	}
	entering[len(layers)] = m.output
	m.widths, m.reading, m.entering = newMaxima(widths), newMaxima(reading), newMaxima(entering)
	return m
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
func (m *memoryModel) batches(r *Rank, s Span, sh shape, stages int) float64 {
	// Charging for every place within the span, and not only its ends, keeps a part of a
	// span from needing more than the whole. With one stage no cuts are sought.
	row := m.entering.over(Span{s.First, s.End + 1})
	if stages == 1 && !m.Fold {
		row = max(m.input, m.output)
	}
	// A job's results are gathered by each thread, and then copied together.
	held := min(sh.window, 2*queueBatches+2) + 2*min(r.Depth, sh.window)
	return bufferSlack * float64(held) * float64(sh.batch) * row
}

// collecting returns a rank's part of what rank 0 holds: the inputs that are in flight,
// and the results that wait for earlier ones. Ranks in its process help to pay.
func (m *memoryModel) collecting(r *Rank, sh shape, copies int) float64 {
	if !r.Budget.WithRoot {
		return 0
	}
	const waitingWindows = 2
	return float64(copies*sh.window) * float64(sh.batch) * (m.input + waitingWindows*m.output) / float64(r.Budget.Sharing)
}

// need returns the most that a rank holds, besides its program, as one of so many stages and copies.
func (m *memoryModel) need(r *Rank, s Span, sh shape, stages, copies int) float64 {
	// A stage may merge thin batches into a job of one and a half.
	tiles := m.tiles(r.Footprint, s, sh.batch+sh.batch/2)
	running := float64(min(r.Footprint.Threads, sh.threads))*tiles + m.batches(r, s, sh, stages) + m.collecting(r, sh, copies)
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
