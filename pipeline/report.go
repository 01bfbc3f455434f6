package pipeline

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"time"
)

// A Report describes a pipeline and the work that it has done since it was opened.
type Report struct {
	// Ranks counts idle ranks too.
	Ranks, Layers int
	// In and Out are the widths of an input and of an output.
	In, Out int
	// Edges counts the stored weights, before folding.
	Edges int
	// Bias and Cap are those that all neurons of all layers share. Each is NaN
	// if they differ, and Cap is zero for no limit.
	Bias, Cap float64
	// Digest identifies the layers, whatever files they came from.
	Digest string
	// Batch is how many input rows travel together.
	Batch int
	// Load is the longest that any rank waited for layers to be read, and
	// Prepare the rest of the time that opening took.
	Load, Prepare time.Duration
	// Stages has one entry for each rank that is not idle, in order of rank.
	Stages []Stage
	// FasterStages, unless it is zero, is a number of stages with which the plan's model
	// expects that loading and running the sample's inputs would be Speedup times as fast.
	FasterStages int
	Speedup      float64
	// Warnings say that the batch size, or a rank's threads, were lowered to save memory,
	// or why two GPUs of one machine hand over through the host.
	Warnings []string
}

// A Stage describes the work of one rank.
type Stage struct {
	Rank, Copy   int
	Host, Device string
	Kernels      []string
	// Choices says what a GPU took for the layers that more than one of its kernels could serve.
	Choices []Choice
	// Rounding is empty for the assembly and CUDA kernels, which all give the same
	// bits. Otherwise it names the device's arithmetic, such as "portable amd64".
	Rounding string
	// The stage holds layers First up to End, counted from zero.
	First, End int
	// Handover is "device" if its results go straight to the next stage's GPU, and
	// otherwise "host".
	Handover string
	// Rows counts the live rows that entered it.
	Rows int
	// Busy is the time for which it had a job, and Kernel the time in its kernels.
	Busy, Kernel time.Duration
	// Memory is the most host memory that the plan expects the rank to hold, in bytes.
	Memory int64
}

// A Choice is a GPU's kernel, and how many of a stage's layers use it.
type Choice struct {
	Kernel string
	Layers int
	// Timed says that it was the fastest in a trial on the device, and not only by estimate.
	Timed bool
}

// Report covers every batch whose output has been yielded.
func (p *Pipeline[T]) Report() Report {
	p.recorder.mu.Lock()
	defer p.recorder.mu.Unlock()
	r := p.recorder.report
	r.Stages = slices.Clone(r.Stages)
	return r
}

// report returns the report of a pipeline that has just been opened.
func (w *worker[T]) report() Report {
	first, last := w.layers[0], w.layers[len(w.layers)-1]
	var load time.Duration
	for _, o := range w.outcomes {
		load = max(load, o.Reading)
	}
	r := Report{
		Ranks: len(w.ranks), Layers: len(w.layers), In: first.In, Out: last.Out, Bias: first.Bias, Cap: first.Cap,
		Batch: w.plan.Batch, Load: load, Prepare: max(w.now()-load, 0),
		FasterStages: w.plan.FasterStages, Speedup: w.plan.Speedup, Warnings: slices.Clip(w.warnings),
	}
	var digests []byte
	for _, l := range w.layers {
		r.Edges += l.Edges
		if l.Bias != r.Bias {
			r.Bias = math.NaN()
		}
		if l.Cap != r.Cap {
			r.Cap = math.NaN()
		}
		digests = binary.LittleEndian.AppendUint64(digests, l.Digest)
	}
	sum := sha256.Sum256(digests)
	r.Digest = hex.EncodeToString(sum[:])

	for rank, s := range w.plan.Spans {
		var kernels []string
		for _, l := range w.layers[s.First:s.End] {
			kernels = append(kernels, l.Kernels...)
		}
		slices.Sort(kernels)
		var choices []Choice
		for _, c := range w.outcomes[rank].Choices {
			choices = append(choices, Choice(c))
		}
		r.Stages = append(r.Stages, Stage{
			Rank: rank, Copy: rank / w.plan.Stages, Host: w.ranks[rank].Host.Name, Device: w.outcomes[rank].Device, Rounding: w.ranks[rank].Rounding,
			Kernels: slices.Clip(slices.Compact(kernels)), First: s.First, End: s.End, Memory: w.plan.Memory[rank],
			Handover: w.outcomes[rank].Handover, Choices: slices.Clip(choices),
		})
	}
	return r
}
