package files

import (
	"cmp"
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/outfile"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// A fromFiles is a [Network] or [Inputs].
type fromFiles interface{ origin() *overwrite.Use }

// WriteInputs writes inputs in bounded memory, in the format of the path's
// extension: packed for .safetensors, and otherwise as [CreateOutput] does.
// Triplets are sorted by column and then row, as the challenge's are, by way
// of a scratch file beside the output. If the last row is all zero, they end
// with a zero in it. [*Inputs] are written over their own file only if path is
// the one by which they were opened.
func WriteInputs[T sparse.Float](ctx context.Context, path string, inputs sparse.Inputs[T]) error {
	if argument.IsNil(inputs) {
		return fmt.Errorf("cannot write %s: the inputs are nil", quote.Name(path))
	}
	if _, width := inputs.Dims(); width < 1 {
		return fmt.Errorf("cannot write %s: the inputs have no columns", quote.Name(path))
	}
	if source, ok := inputs.(fromFiles); ok {
		if err := source.origin().CheckCopy(path); err != nil {
			return err
		}
	}
	if opened, ok := inputs.(*Inputs[T]); ok {
		if opened.encoded {
			return errEncoded(path)
		}
		inputs = opened.read
	}
	return outfile.WriteInputs(ctx, path, func(string) (sparse.Inputs[T], error) { return inputs, nil })
}

// ConvertInputs writes the inputs at src to dst, as [OpenInputs] and
// [WriteInputs] would, but through a scratch file beside dst, so that they need
// not fit in memory. If dst and src are different paths, they must be different files.
func ConvertInputs(ctx context.Context, dst, src string, options Options) error {
	return ConvertShards(ctx, dst, []string{src}, options)
}

// ConvertShards is [ConvertInputs] for the inputs that [OpenShards] would open.
func ConvertShards(ctx context.Context, dst string, src []string, options Options) error {
	if err := cmp.Or(options.Validate(), dataset.UseOf(src).CheckCopy(dst)); err != nil {
		return err
	}
	var opened *dataset.Inputs[float64]
	defer func() {
		if opened != nil {
			opened.Close()
		}
	}()
	o := options.forMatrix()
	if options.encodes() {
		return errEncoded(dst)
	}
	return outfile.WriteInputs(ctx, dst, func(folder string) (_ sparse.Inputs[float64], err error) {
		if opened, err = dataset.Open[float64](ctx, src, 0, o, folder); err != nil {
			return nil, err
		}
		if err := opened.RefuseTable(); err != nil {
			return nil, err
		}
		for range opened.Labels() {
			o.Warning(fmt.Errorf("%s has no place for the inputs' labels; keep them in a file of their own", quote.Name(dst)))
			break
		}
		return opened, nil
	})
}

func errEncoded(path string) error {
	return fmt.Errorf("cannot write %s: it has no place for categories or missing values, so run the table itself", quote.Name(path))
}
