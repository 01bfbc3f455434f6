package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/sparse"
)

// Inputs are [sparse.Inputs] from files, all of which have been checked.
type Inputs[T sparse.Float] struct {
	shards      []*shard[T]
	rows, width int
	scratch     *matrix.Scratch
	use         *overwrite.Use
	unclaim     func()
	closed      atomic.Bool
}

// OpenInputs opens a matrix with one input a row, packed inputs, or a folder of
// such files with numbered names. The path "-" is the standard input.
//
// width is that of the network, or 0 to take the file's own. Inputs that state
// another width are refused, but see [Options.Pad]. So is whatever could be read
// in more than one way, with [ErrAmbiguous].
//
// Large packed inputs are read a slice at a time. Others are parsed once. Past about seven
// million entries, they are kept in a scratch file.
func OpenInputs[T sparse.Float](path string, width int, options Options) (*Inputs[T], error) {
	return OpenShards[T]([]string{path}, width, options)
}

// OpenShards opens several paths as [OpenInputs] does one, with the rows of each
// following those of the last.
func OpenShards[T sparse.Float](paths []string, width int, options Options) (*Inputs[T], error) {
	return openInputs[T](context.Background(), paths, width, &options, "")
}

// openInputs makes any scratch files in a folder, or in the temporary one if that is empty.
func openInputs[T sparse.Float](ctx context.Context, paths []string, width int, o *Options, folder string) (*Inputs[T], error) {
	if err := checkInputArguments(paths, width, o); err != nil {
		return nil, err
	}
	shards, err := listShards(paths, o.warn)
	if err != nil {
		return nil, err
	}
	in := &Inputs[T]{use: useOfInputs(paths), scratch: &matrix.Scratch{Folder: folder, Keep: keptEntries[T]()}}
	if err := in.read(ctx, shards, width, o); err != nil {
		_ = in.release() // it could only repeat that a file changed
		return nil, err
	}
	in.unclaim = claimRead(in, in.use)
	return in, nil
}

// keptEntries returns how long parsed inputs may be and stay in memory. Sorting them
// through a scratch file takes about half as long again, and each batch must be read back.
func keptEntries[T sparse.Float]() int {
	entries := 7 << 20
	// Each is held as it was read, and again in its row.
	for entries > 0 && topology.Dear(int64(entries*(12+2*raw.Size[T]()))) {
		entries /= 2
	}
	return entries
}

func checkInputArguments(paths []string, width int, o *Options) error {
	if err := o.Validate(); err != nil {
		return err
	}
	if width < 0 || width > sparse.MaxWidth {
		return fmt.Errorf("a width of %d is outside 0..%d", width, sparse.MaxWidth)
	}
	if len(paths) == 0 {
		return errors.New("no inputs were named")
	}
	return nil
}

// OpenOutput opens a matrix to compare with the output of a network, such as one
// from [CreateOutput] or from Python. It has the shape that the file states.
// Triplets state none, and are taken to be rows × width.
func OpenOutput(path string, rows, width int) (*Inputs[float64], error) {
	if rows < 0 || rows > maxRows || width < 1 || width > sparse.MaxWidth {
		return nil, inFile(path, fmt.Errorf("%d × %d is no shape", rows, width))
	}
	r := newShardReader[float64](path, width, &Options{SkipEmptyRows: true})
	r.asStated, r.hints.Labelled, r.hints.Checked = true, false, true
	r.widest = matrix.Bound{Size: sparse.MaxWidth, Reason: fmt.Sprint("the limit is ", sparse.MaxWidth)}
	r.leastRows = rows
	in := &Inputs[float64]{shards: []*shard[float64]{r.shard}, scratch: new(matrix.Scratch), use: useOf("the expected output", path)}
	if err := r.open(context.Background(), in.scratch); err != nil {
		_ = in.release() // it could only repeat that the file changed
		return nil, inFile(path, err)
	}
	in.rows, in.width = r.rows, r.width
	in.unclaim = claimRead(in, in.use)
	return in, nil
}

func (in *Inputs[T]) origin() *overwrite.Use { return in.use }

// Dims returns the number of rows and their width.
func (in *Inputs[T]) Dims() (rows, width int) { return in.rows, in.width }

// Slice returns rows first up to end, as they were when the file was opened.
// If packed inputs have changed or shrunk since, that is an error. The rows of
// large inputs are copied, so take a part at a time.
func (in *Inputs[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	if in.closed.Load() {
		return nil, inFile(in.shards[0].path, os.ErrClosed)
	}
	b, err := in.slice(first, end)
	if err != nil {
		return nil, err
	}
	b.Width = in.width
	return b, nil
}

// Close releases the files. It returns an error if packed inputs have changed
// since they were opened, even in rows that had already been read.
func (in *Inputs[T]) Close() error {
	in.closed.Store(true)
	in.unclaim()
	return in.release()
}
