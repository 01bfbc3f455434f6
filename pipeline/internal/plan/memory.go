package plan

import (
	"math"
	"math/bits"
	"slices"

	"github.com/millrace-hpc/millrace/internal/stage"
)

// These are the bytes that a layer takes while it is read, checked and analysed, in
// addition to its loaded form.
const (
	readEdgeBytes     = 12
	analysisEdgeBytes = 8
	readNeuronBytes   = 80
)

const (
	// maxQueued bounds the batches that wait at either end of a stage.
	maxQueued = 8
	// rowBytes is a row's overhead besides its values: its number, and its offset or its index in a sort.
	rowBytes = 40
	// bufferSlack allows for the unused capacity of buffers that have grown by appending.
	bufferSlack = 1.25
	// maxGuessedEntries bounds the non-zeros that an input is assumed to have when no row was
	// sampled. Assuming that very wide inputs are dense could refuse a run that fits.
	maxGuessedEntries = 1 << 14
)

// Bytes returns the memory that a layer takes once it is loaded on a device.
func (l *Layer) Bytes(f stage.Footprint) float64 { return float64(l.CPUBytes) * f.Layer }

// ReadingBytes returns the temporary memory that it takes to read and analyse a layer.
func (l *Layer) ReadingBytes(o Options) float64 {
	bytes := float64(readEdgeBytes*l.Edges + max(analysisEdgeBytes*l.Edges, l.ReadScratchBytes) + readNeuronBytes*l.Out)
	if o.Fold {
		return 2 * bytes // folding keeps a layer until the next is read, and copies it
	}
	return bytes
}

// tileWidth returns the most neurons that a tile holds for a layer, not counting its inputs.
func (l *Layer) tileWidth(o Options) int {
	out := l.Neurons
	if l.Window > 0 && !l.ContinuesBlock && !o.ReturnsActivations && !o.Fold {
		out = min(out, l.Window)
	}
	return max(out, l.Slots, l.Graph.Widest)
}

// A sizing holds the settings that a plan can lower to save memory.
type sizing struct {
	batch, inFlight int // as in Plan
	threads         int // the most that any rank has
}

// minimal is the sizing that needs the least memory.
var minimal = sizing{batch: 1, inFlight: 1, threads: 1}

// A memoryModel predicts the most host memory that a rank needs.
type memoryModel struct {
	Options
	sums []float64 // sums[i] is the CPUBytes of the layers before i
	// copySums is the same for the bytes of their row kernels' copies.
	copySums []float64
	// inputCopy is the bytes of the copy with which no tile need hold the inputs. It is zero if they are too dense for that.
	inputCopy float64
	// For each layer: the most neurons that a tile holds, the same if none holds the inputs, and its ReadingBytes.
	widths, laterWidths, reading rangeMax
	// moreBuffers is how many a layer holds besides those that any may.
	moreBuffers rangeMax
	// For each layer, and last for the network's output: the bytes of one live row that
	// enters it, and that size times the upper estimate of the fraction of rows that are live.
	perLiveRow, perInput rangeMax
}

// newMemoryModel reads the sample's results from time, which is nil if the sample has not run yet.
func newMemoryModel(layers []Layer, time *timeModel, o Options) *memoryModel {
	m := &memoryModel{Options: o, sums: []float64{0}, copySums: []float64{0}}
	element, entries := float64(o.ElementBytes), 0.0
	if time != nil {
		if entries = time.entries(); time.sample.Rows == 0 {
			entries = min(entries, maxGuessedEntries)
		}
	}
	if time == nil || time.sample.sparse(layers[0].In) {
		m.inputCopy = float64(layers[0].RowKernel.InputBytes)
	}
	var widths, reading, moreBuffers []float64
	perLiveRow, in := []float64{rowBytes + entries*(4+element)}, layers[0].In
	for i, l := range layers {
		m.sums = append(m.sums, m.sums[i]+float64(l.CPUBytes))
		m.copySums = append(m.copySums, m.copySums[i]+float64(l.RowKernel.Bytes))
		widths, reading = append(widths, float64(max(in, l.tileWidth(o)))), append(reading, l.ReadingBytes(o))
		more := max(l.Graph.Buffers-2, 0)
		if l.ContinuesBlock && l.Slots > 0 {
			more++ // to put its neurons back in order for the block's sum
		}
		moreBuffers = append(moreBuffers, float64(more))
		perLiveRow, in = append(perLiveRow, rowBytes+element*float64(l.Neurons)), l.Neurons
	}
	if perLiveRow[len(layers)] = rowBytes + (4+element)*float64(min(o.Top, layers[len(layers)-1].Out)); o.ReturnsActivations {
		perLiveRow[len(layers)] += element * float64(layers[len(layers)-1].Out)
	}
	perInput := slices.Clone(perLiveRow)
	if time != nil {
		for i, share := range time.maxLive {
			perInput[i] *= share
		}
	}
	m.moreBuffers = newRangeMax(moreBuffers)
	m.laterWidths = newRangeMax(slices.Concat([]float64{float64(layers[0].tileWidth(o))}, widths[1:]))
	m.widths, m.reading, m.perLiveRow, m.perInput = newRangeMax(widths), newRangeMax(reading), newRangeMax(perLiveRow), newRangeMax(perInput)
	return m
}

// batchBytes returns the most memory that a batch takes on entering any layer of a span.
// In a very small batch every row may be live, whatever the sample showed.
func (m *memoryModel) batchBytes(entering Span, rows int) float64 {
	const verySmall = 8
	return max(float64(rows)*m.perInput.over(entering), float64(min(rows, verySmall))*m.perLiveRow.over(entering))
}

// inputOutputBytes returns the most memory that a batch takes as inputs, and as results.
func (m *memoryModel) inputOutputBytes(rows int) (input, output float64) {
	last := m.all().End
	return m.batchBytes(Span{0, 1}, rows), m.batchBytes(Span{last, last + 1}, rows)
}

func (m *memoryModel) all() Span { return Span{0, len(m.sums) - 1} }

// layerBytes returns the host memory that a span's layers take. Those that fit in a GPU's memory take none.
func (m *memoryModel) layerBytes(f stage.Footprint, s Span) float64 {
	return max((m.sums[s.End]-m.sums[s.First])*f.Layer-f.Own, 0)
}

// tileBytes returns the memory of one thread's tiles, for jobs of the given number of rows.
// A tile alternates between two buffers, or three in a residual block, or more in a graph. In addition, a
// part-filled tile may wait for more live rows at certain layers, which lie further apart
// the deeper they are.
func (m *memoryModel) tileBytes(f stage.Footprint, s Span, rows int, widths rangeMax) float64 {
	layers := s.End - s.First
	inJob := int(math.Ceil(float64(rows*m.ElementBytes) / max(f.Tile, 1)))
	return (float64(min(1+layers, 4*bits.Len(uint(layers)), 2+inJob)) + m.moreBuffers.over(s)) * f.Tile * widths.over(s)
}

// bufferBytes returns the memory of a stage's batches: waiting, being computed and being sent.
func (m *memoryModel) bufferBytes(r *Rank, s Span, size sizing) float64 {
	// Charge for the largest batch at any layer of the span, and not only at its ends. Then no
	// part of a span needs more than the whole, which partition relies on. It doesn't rely on
	// that for a first stage, which is charged only for its ends unless folding merges rows within it.
	each := m.batchBytes(Span{s.First, s.End + 1}, size.batch)
	if s.First == 0 && !m.Fold {
		each = max(m.batchBytes(Span{0, 1}, size.batch), m.batchBytes(Span{s.End, s.End + 1}, size.batch))
	}
	// A job's results exist twice: in each thread's buffer, and joined into one.
	held := min(size.inFlight, 2*maxQueued+2) + 2*min(r.Depth, size.inFlight)
	return bufferSlack * float64(held) * each
}

// rootBytes returns a rank's part of what rank 0 holds for the whole pipeline: the inputs
// in flight, and the results that wait for earlier ones. The ranks of rank 0's process
// divide that equally, and other ranks pay nothing.
func (m *memoryModel) rootBytes(r *Rank, size sizing, copies int) float64 {
	if !r.Budget.WithRoot {
		return 0
	}
	const resultsPerInput = 2
	input, output := m.inputOutputBytes(size.batch)
	return float64(copies*size.inFlight) * (input + resultsPerInput*output) / float64(r.Budget.Sharing)
}

// need returns the most host memory that a rank needs for the layers s, when the pipeline
// has the given number of copies. It leaves out the process's own overhead, Budget.Program.
func (m *memoryModel) need(r *Rank, s Span, size sizing, copies int) float64 {
	need := m.needWith(m.widths, r, s, size, copies)
	if inputCopy := m.inputCopyBytes(r, s); inputCopy > 0 {
		return min(need, inputCopy+m.needWith(m.laterWidths, r, s, size, copies))
	}
	return need
}

// inputCopyBytes returns the memory of the copy of weights that spares a stage the tiles for its inputs, or zero if none can.
func (m *memoryModel) inputCopyBytes(r *Rank, s Span) float64 {
	if s.First > 0 {
		return 0
	}
	return m.inputCopy * r.Footprint.BySource
}

// needWith is need for tiles of some widths, and for no copies of weights.
func (m *memoryModel) needWith(widths rangeMax, r *Rank, s Span, size sizing, copies int) float64 {
	// Tiles are counted for a job of one and a half batches. That leaves a margin, since
	// a stage merges waiting batches only up to the size of one.
	tiles := m.tileBytes(r.Footprint, s, size.batch+size.batch/2, widths)
	tiles += 2 * r.Footprint.Tile * float64(min(m.Top, r.MostBest)) // each best class so far, and its score
	running := float64(min(r.Footprint.Threads, size.threads))*tiles + m.bufferBytes(r, s, size) + m.rootBytes(r, size, copies)
	return m.layerBytes(r.Footprint, s) + max(m.reading.over(s), running)
}

// withCopies is need with the row kernel's copies of weights, whose bytes it also returns. The stage can run without them,
// so they get only what the rank has to spare: first the copy for the inputs, and then half of the rest.
func (m *memoryModel) withCopies(r *Rank, s Span, size sizing, copies int, spare float64) (need, bySource float64) {
	need, widths := m.need(r, s, size, copies), m.widths
	if inputCopy := m.inputCopyBytes(r, s); inputCopy > 0 {
		if listed := inputCopy + m.needWith(m.laterWidths, r, s, size, copies); listed <= need+spare {
			spare -= listed - need
			need, bySource, widths = listed, inputCopy, m.laterWidths
		}
	}
	// Each thread also lists the non-zeros of a tile, which takes as much as a tile.
	entries := float64(r.Footprint.Threads) * r.Footprint.Tile * widths.over(s)
	wanted := (m.copySums[s.End]-m.copySums[s.First])*r.Footprint.BySource - bySource
	if more := min(wanted, (spare-entries)/2); more >= 1 {
		return need + entries + more, bySource + more
	}
	return need, bySource
}

// A rangeMax finds the maximum of any range of values in constant time. It is a sparse
// table: entry [k][i] is the greatest of the 2ᵏ values from i on.
type rangeMax [][]float64

func newRangeMax(values []float64) rangeMax {
	m := rangeMax{values}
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
func (m rangeMax) over(s Span) float64 {
	k := bits.Len(uint(s.End-s.First)) - 1
	return max(m[k][s.First], m[k][s.End-1<<k])
}
