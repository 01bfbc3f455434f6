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

// A Route says who read a job's inputs, and who wrote its output.
type Route struct {
	ReadBy string `json:"read_by"`
	// WrittenBy is nil if there is no output.
	WrittenBy *string `json:"written_by"`
	// Explained has a line about the inputs and one about the output, but none where there was no choice.
	Explained []string `json:"-"`
}

func newRoute[T sparse.Float](inputs *pendingInputs[T], store *localStore[T], hasOutput bool) (r Route) {
	who := func(eachCopy bool, eachCopyDid, rankZeroDid, why string) string {
		if eachCopy {
			r.Explained = append(r.Explained, "each copy of the pipeline "+eachCopyDid)
			return "each copy"
		}
		if why != "" {
			r.Explained = append(r.Explained, "rank 0 "+rankZeroDid+": "+why)
		}
		return "rank 0"
	}
	r.ReadBy = who(inputs.shared, "read its own rows", "read all the rows", inputs.whyNotShared)
	if hasOutput {
		r.WrittenBy = new(who(store.used, "wrote its own rows of the output", "wrote all of the output", store.whyNot))
	}
	return r
}

// An offer is rank 0's proposal that last stages write their own results.
type offer struct {
	// Refusal is why there is none.
	Refusal string
	Output  *atomicfile.Share
	// Probe is a file that exists for a moment in the checkpoint's folder.
	Probe string
}

// openStore decides, with the other ranks, whether last stages write their own results. Only rank 0 has a sink.
func openStore[T sparse.Float](ctx context.Context, spec Spec[T], sink *sink[T]) (*localStore[T], error) {
	group := spec.Options.Group
	if group == nil || group.Size() == 1 || spec.Options.CategoriesOnly {
		return new(localStore[T]), nil
	}
	kernels, err := collectives.GatherValues(ctx, group.Key("kernels"), 0, atomicfile.Kernel())
	if err != nil {
		return nil, err
	}
	var o offer
	if sink != nil {
		if o, err = makeOffer(sink, kernels); err != nil {
			return nil, err
		}
		if o.Probe != "" {
			defer os.Remove(filepath.Join(sink.Checkpoint, o.Probe))
		}
	}
	if o, err = collectives.BroadcastValue(ctx, group.Key("offer"), 0, o); err != nil {
		return nil, err
	}
	store, refusal := &localStore[T]{used: true, checkpoint: spec.Results.Checkpoint}, o.Refusal
	if refusal == "" {
		refusal = store.accept(o, group.Rank())
	}
	if refusal, err = ranks.FirstReason(ctx, group.Key("refusals"), refusal); err == nil && refusal == "" {
		return store, nil
	}
	store.discard()
	if sink != nil {
		sink.unshareOutput()
	}
	return &localStore[T]{whyNot: refusal}, err
}

// makeOffer creates the output, if last stages could write to it.
func makeOffer[T sparse.Float](sink *sink[T], kernels []string) (o offer, err error) {
	switch path := sink.Output; {
	case sink.spec.Inspect != nil, sink.spec.Answers.Expect != "":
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
