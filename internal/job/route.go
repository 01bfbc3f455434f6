package job

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/sparse"
)

// The ways that rows and results can take, as the report names them.
const (
	byRankZero = "rank 0"
	byEachCopy = "each copy"
)

// A Route says who read a job's inputs, and who wrote its output.
type Route struct {
	ReadBy string `json:"read_by"`
	// WrittenBy is nil if there is no output.
	WrittenBy *string `json:"written_by"`
	// These say why it was rank 0, where it could have been each copy.
	whyRead, whyWritten string
}

// Explain returns a line about the inputs and one about the output, but none where there was no choice.
func (r Route) Explain() (lines []string) {
	if r.ReadBy == byEachCopy {
		lines = append(lines, "each copy of the pipeline read its own rows")
	} else if r.whyRead != "" {
		lines = append(lines, "rank 0 read all the rows: "+r.whyRead)
	}
	switch {
	case r.WrittenBy == nil:
	case *r.WrittenBy == byEachCopy:
		lines = append(lines, "each copy of the pipeline wrote its own rows of the output")
	case r.whyWritten != "":
		lines = append(lines, "rank 0 wrote all of the output: "+r.whyWritten)
	}
	return lines
}

// An offer is rank 0's proposal that last stages write their own results.
type offer struct {
	// Refusal is why there is none.
	Refusal string
	Output  *atomicfile.Share
	// Probe is a file that exists for a moment in the checkpoint's folder.
	Probe string
}

// routeResults decides, with the other ranks, whether last stages write their own
// results. If so it gives this rank a store, and otherwise it notes why not.
// Only rank 0 has a sink.
func (c *copyFiles[T]) routeResults(ctx context.Context, sink *sink[T]) error {
	group := c.spec.Options.Group
	if group == nil || group.Size() == 1 || !c.spec.needsValues() {
		return nil
	}
	kernels, err := collectives.GatherValues(ctx, group.Key("kernels"), 0, atomicfile.Kernel())
	if err != nil {
		return err
	}
	var o offer
	if sink != nil {
		if o, err = makeOffer(c.spec, sink, kernels); err != nil {
			return err
		}
		if o.Probe != "" {
			defer os.Remove(filepath.Join(sink.Checkpoint, o.Probe))
		}
	}
	if o, err = collectives.BroadcastValue(ctx, group.Key("offer"), 0, o); err != nil {
		return err
	}
	f, refusal := &localStore[T]{checkpoint: c.spec.Results.Checkpoint}, o.Refusal
	if refusal == "" {
		refusal = f.accept(o, group.Rank())
	}
	c.route.whyWritten, err = ranks.FirstReason(ctx, group.Key("refusals"), refusal)
	if err != nil || c.route.whyWritten != "" {
		f.discard()
		if sink != nil {
			sink.unshareOutput()
		}
		return err
	}
	c.store = f
	return nil
}

// makeOffer creates the output, if last stages could write to it.
func makeOffer[T sparse.Float](spec Spec[T], sink *sink[T], kernels []string) (o offer, err error) {
	switch path := sink.Output; {
	case sink.Inspect != nil, spec.Answers.Expect != "":
		return offer{Refusal: "it compares the outputs with the expected ones"}, nil
	case path == "":
	case compressed.Ext(path) != ".npy" || compressed.Trim(path) != path || isPipe(path):
		return offer{Refusal: quote.Name(path) + " is not an uncompressed .npy file"}, nil
	default:
		if sink.sharedOutput, err = atomicfile.Create(path); err != nil {
			return offer{}, err
		}
		share, err := sink.sharedOutput.Share(slices.Compact(kernels))
		if err != nil {
			return offer{Refusal: fmt.Sprintf("%s: %v", quote.Name(path), err)}, nil
		}
		o.Output = &share
	}
	if sink.log != nil {
		probe, err := os.CreateTemp(sink.Checkpoint, ".millrace-probe-")
		if err != nil {
			return offer{Refusal: err.Error()}, nil //nolint:nilerr // the log itself is writable
		}
		o.Probe = filepath.Base(probe.Name())
		probe.Close()
	}
	return o, nil
}

// accept opens what is offered, or returns why this rank can't.
func (f *localStore[T]) accept(o offer, rank int) (refusal string) {
	if o.Probe != "" {
		if _, err := os.Stat(filepath.Join(f.checkpoint, o.Probe)); err != nil {
			return fmt.Sprintf("rank %d does not see the same folder %s", rank, quote.Name(f.checkpoint))
		}
	}
	if o.Output != nil {
		var err error
		if f.output, err = o.Output.Open(); err != nil {
			return fmt.Sprintf("rank %d can't write %s, as %v", rank, quote.Name(o.Output.Name), err)
		}
	}
	return ""
}
