package pipeline

import (
	"context"
	"math/rand/v2"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/fold"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// Limits on the sample.
const (
	sampleOneIn = 50
	sampleRows  = 1024
	sampleBytes = 128 << 20
)

// draw picks one row from each of several equal runs of the inputs. The choice
// is random within a run, since a fixed stride could always hit the same
// kind of row in inputs that repeat.
func draw[T sparse.Float](inputs sparse.Inputs[T], layers []summary) (*sparse.Batch[T], plan.Sample, error) {
	drawn := &sparse.Batch[T]{Width: layers[0].In, Start: []int64{0}}
	if argument.IsNil(inputs) {
		return drawn, plan.Sample{}, nil
	}
	in, err := checkInputs(inputs, drawn.Width)
	if err != nil {
		return nil, plan.Sample{}, err
	}
	widest := 0
	for _, l := range layers {
		widest = max(widest, l.Neurons)
	}
	total := in.rows
	rows := min(total/sampleOneIn, sampleRows, sampleBytes/(widest*raw.Size[T]()))
	random := rand.New(rand.NewPCG(1, 2))
	for i := range rows {
		at := i*total/rows + random.IntN(total/rows)
		one, err := in.slice(at, at+1)
		if err != nil {
			return nil, plan.Sample{}, err
		}
		index, value := one.Row(0)
		drawn.Index, drawn.Value = append(drawn.Index, index...), append(drawn.Value, value...)
		drawn.Start = append(drawn.Start, int64(len(drawn.Index)))
	}
	return drawn, plan.Sample{Inputs: total, Rows: rows, Entries: len(drawn.Index)}, nil
}

// countLive runs rows through the layers that this rank holds. It returns those that survive, and
// how many did after each layer. Counts change ever more slowly with depth, so deep
// layers are run in groups. Within a group, all but the last get the count from before it.
func (w *worker[T]) countLive(ctx context.Context, rows stage.Rows[T]) (stage.Rows[T], []plan.LiveCount, error) {
	layers := w.held
	var counts []plan.LiveCount
	var out stage.Rows[T]
	count := plan.LiveCount{Live: len(rows.IDs), Distinct: len(rows.IDs)}
	for first := layers.First; first < layers.End; {
		end := min(first+max(first/8, 1), layers.End)
		if first == layers.First {
			end = first + 1
		}
		end = nextCut(w.layers, end)
		for range end - first - 1 {
			counts = append(counts, count)
		}
		job := stage.Job[T]{First: first, End: end, DropFrom: w.dropFrom, In: []stage.Rows[T]{rows}, Out: &out}
		if _, err := w.device.Run(ctx, job); err != nil {
			return rows, nil, err
		}
		rows, out, first = out, rows, end
		count = plan.LiveCount{Live: len(rows.IDs), Distinct: len(rows.IDs)}
		if w.fold {
			count.Distinct = fold.Distinct(&rows)
		}
		counts = append(counts, count)
	}
	return rows, counts, nil
}
