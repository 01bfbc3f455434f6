package pipeline

import (
	"context"
	"math/rand/v2"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/fold"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// draw picks one row from each of several equal runs of the inputs. The choice
// is random within a run, since a fixed stride could always hit the same
// kind of row in inputs that repeat.
func (w *worker[T]) draw() (stage.Rows[T], plan.Sample, error) {
	inputs, none := w.options.Sample, stage.Rows[T]{Width: w.layers[0].In}
	if argument.IsNil(inputs) {
		return none, plan.Sample{}, nil
	}
	in, err := checkInputs(inputs, none.Width)
	if err != nil {
		return none, plan.Sample{}, err
	}
	total := in.rows
	rows := plan.SampleRows(total, sizes(w.layers), w.ranks, w.planOptions)
	random := rand.New(rand.NewPCG(1, 2))
	picked := make([]*stage.Rows[T], rows)
	for i := range picked {
		at := i*total/rows + random.IntN(total/rows)
		if picked[i], err = in.slice(at, at+1); err != nil {
			return none, plan.Sample{}, err
		}
	}
	drawn := gather(none.Width, picked)
	return numbered(drawn, 0, rows), plan.Sample{Inputs: total, Rows: rows, Entries: entries(drawn)}, nil
}

// countLive runs rows through the layers that fall to this rank. It returns those that survive, and
// how many did after each layer. Few rows die in deep layers, so those
// are run several at a time. All but the last of such a run get the count from before the run.
func (w *worker[T]) countLive(ctx context.Context, rows stage.Rows[T]) (stage.Rows[T], []plan.LiveCount, error) {
	layers := w.sampled(w.group.Rank())
	if layers.Empty() {
		return rows, nil, nil
	}
	w.setThreads(w.self.SampleThreads(sizes(w.layers[layers.First:layers.End]), w.planOptions))
	loaded := plan.Span{First: layers.First, End: layers.First}
	var counts []plan.LiveCount
	var out stage.Rows[T]
	count := countOf(rows.IDs)
	for first := layers.First; first < layers.End; {
		if first == loaded.End {
			loaded = w.mostAtOnce(plan.Span{First: first, End: layers.End})
			if err := w.hold(ctx, loaded, w.layers); err != nil {
				return rows, nil, err
			}
			w.limitBySource(w.self.SampleCopyBytes(sizes(w.layers[loaded.First:loaded.End])))
		}
		end := min(first+max(first/8, 1), loaded.End)
		if first == layers.First {
			end = first + 1
		}
		end = nextCut(w.layers, end)
		for range end - first - 1 {
			counts = append(counts, count)
		}
		job := stage.Job[T]{First: first, End: end, DropFrom: w.dropFrom, In: []stage.Rows[T]{rows}, Out: &out}
		job.IDsOnly = end == len(w.layers) && !w.fold
		if _, err := w.device.Run(ctx, job); err != nil {
			return rows, nil, err
		}
		rows, out, first = out, rows, end
		count = countOf(rows.IDs)
		if w.fold {
			count.Distinct = fold.Distinct(&rows)
		}
		if end < len(w.layers) && w.layers[end].RowKernel.Bytes > 0 {
			count.Zeros = shareOfZeros(rows.Values)
		}
		counts = append(counts, count)
	}
	return rows, counts, nil
}

// shareOfZeros estimates the fraction of some activations that are zero, from the first of them.
func shareOfZeros[T sparse.Float](values []T) float64 {
	const enough = 1 << 15
	values = values[:min(len(values), enough)]
	zeros := 0
	for _, x := range values {
		if x == 0 {
			zeros++
		}
	}
	return float64(zeros) / float64(max(len(values), 1))
}

// countOf counts the live rows of the sample, given their ascending numbers.
func countOf(ids []int) plan.LiveCount {
	count, first := plan.LiveCount{Live: len(ids), Distinct: len(ids)}, 0
	for i, id := range ids {
		for ids[first] <= id-plan.DensestRunRows {
			first++
		}
		count.Densest = max(count.Densest, i-first+1)
	}
	return count
}

// mostAtOnce returns the longest run, from the first of some layers, that the device has room
// to hold while it runs the sample. It is at least one block.
func (w *worker[T]) mostAtOnce(of plan.Span) plan.Span {
	loaded, bytes := plan.Span{First: of.First, End: nextCut(w.layers, of.First+1)}, 0.0
	for layer := of.First; layer < of.End; layer++ {
		if bytes += w.layers[layer].Bytes(w.self.Footprint); bytes > w.self.SampleLayerBytes() {
			break
		}
		if nextCut(w.layers, layer+1) == layer+1 {
			loaded.End = layer + 1
		}
	}
	return loaded
}
