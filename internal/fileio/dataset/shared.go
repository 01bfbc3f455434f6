package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/fileio/blocks"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// checkBytes is about how much of a file one goroutine checks at a time.
const checkBytes = 1 << 20

// Peers are the processes that open some inputs together.
type Peers struct {
	// Rank is this one's number, from 0 up to Size.
	Rank, Size int
	// AllGather returns what each of them has passed to it, in order of rank.
	AllGather func(ctx context.Context, mine []byte) ([][]byte, error)
}

// A NotSharedError says why peers can't each read the inputs. They all get the same.
// One of them can still call [Open], which also explains any fault in the files.
type NotSharedError struct{ Reason string }

func (e *NotSharedError) Error() string { return "the inputs are not shared: " + e.Reason }

// OpenShared is [Open] for several processes, all of which call it, so that none has to
// read everything. Each checks an equal share of the rows. It can then read any of them,
// and gets them as they were checked, or an error.
//
// The files must be uncompressed packed or .npy files in C order, and be the very same
// files for all peers, as on a shared file system. Otherwise, or if they fail their
// checks, the error is a [NotSharedError]. Only rank 0 gives warnings.
func OpenShared[T sparse.Float](ctx context.Context, paths []string, width int, options *matrix.Options, peers Peers) (*Inputs[T], error) {
	if err := checkInputArguments(paths, width); err != nil {
		return nil, err
	}
	if peers.Rank < 0 || peers.Rank >= peers.Size || peers.AllGather == nil {
		return nil, errors.New("the peers need a Rank below their Size, and an AllGather")
	}
	// If this fails, Open will give the same warnings.
	var warnings []string
	quiet := *options
	quiet.Warn = func(message string) { warnings = append(warnings, message) }

	o := &sharedOpening[T]{peers: peers, inputs: &Inputs[T]{Use: UseOf(paths), scratch: new(matrix.Scratch)}}
	if err := o.open(ctx, paths, width, &quiet); err != nil {
		_ = o.inputs.release() // it could only repeat that a file changed
		return nil, err
	}
	for _, message := range warnings {
		if options.Warn != nil && peers.Rank == 0 {
			options.Warn(message)
		}
	}
	o.inputs.unclaim = overwrite.ClaimRead(o.inputs, o.inputs.Use)
	return o.inputs, nil
}

// A sharedOpening is one peer's part in [OpenShared].
type sharedOpening[T sparse.Float] struct {
	peers  Peers
	inputs *Inputs[T]
}

// open takes three rounds: the peers compare the files that they see, pool the sums of
// their shares of the bytes, and tell each other whether their shares of the rows are valid.
func (o *sharedOpening[T]) open(ctx context.Context, paths []string, width int, options *matrix.Options) error {
	identities, err := o.round(ctx, func() ([]byte, error) { return o.readHeaders(paths, width, options) })
	if err != nil {
		return err
	}
	for rank, theirs := range identities {
		if !slices.Equal(theirs, identities[0]) {
			return &NotSharedError{fmt.Sprintf("rank %d sees other files than rank 0 does", rank)}
		}
	}
	sums, err := o.round(ctx, func() ([]byte, error) { return o.sumShare(ctx) })
	if err != nil {
		return err
	}
	_, err = o.round(ctx, func() ([]byte, error) { return nil, o.checkShare(ctx, slices.Concat(sums...)) })
	return err
}

// round does a step on every peer, and returns all their results, or the first one's failure.
func (o *sharedOpening[T]) round(ctx context.Context, step func() ([]byte, error)) ([][]byte, error) {
	const succeeded, failed = 0, 1 // the last byte of a message
	mine, err := step()
	if mine = append(mine, succeeded); err != nil {
		mine = append([]byte(err.Error()), failed)
	}
	all, err := o.peers.AllGather(ctx, mine)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	if len(all) != o.peers.Size || slices.ContainsFunc(all, func(message []byte) bool { return len(message) == 0 }) {
		return nil, fmt.Errorf("AllGather did not give a message from each of %d peers", o.peers.Size)
	}
	results := make([][]byte, len(all))
	for rank, message := range all {
		switch results[rank] = message[:len(message)-1]; {
		case message[len(message)-1] == succeeded:
		case rank == 0:
			return nil, &NotSharedError{string(results[rank])}
		default:
			return nil, &NotSharedError{fmt.Sprintf("rank %d: %s", rank, results[rank])}
		}
	}
	return results, nil
}

// readHeaders opens the shards, and returns a digest of which files they are. A shared
// file system shows every node the same inode and times. A copy has a change time of its
// own, whatever made it, and so is never taken on trust.
func (o *sharedOpening[T]) readHeaders(paths []string, width int, options *matrix.Options) ([]byte, error) {
	paths, err := listShards(paths, options.Warning)
	if err != nil {
		return nil, err
	}
	identity := sha256.New()
	fmt.Fprintln(identity, width, options.InputScale, raw.Size[T]())
	err = o.inputs.openEach(paths, width, options, func(r *shardReader[T]) error {
		if err := r.openHeader(); err != nil {
			return err
		}
		var info unix.Stat_t
		err := unix.Fstat(int(r.file.Fd()), &info)
		fmt.Fprintln(identity, info.Ino, info.Size, info.Mtim, info.Ctim, r.rows)
		for _, region := range r.inPlace.Regions() {
			fmt.Fprintln(identity, region.Offset, region.Length)
		}
		return err
	})
	return identity.Sum(nil), err
}

// share returns this peer's part of n things.
func (p Peers) share(n int) (first, end int) { return p.Rank * n / p.Size, (p.Rank + 1) * n / p.Size }

// sumShare returns the sums of this peer's share of the blocks of all regions.
func (o *sharedOpening[T]) sumShare(ctx context.Context) ([]byte, error) {
	first, end := o.peers.share(o.blocks())
	sums := make([]uint32, end-first)
	workers, at := newWorkers(ctx), 0
	for _, s := range o.inputs.shards {
		for _, region := range s.inPlace.Regions() {
			before := at
			at += region.Blocks()
			workers.split(max(first, before), min(end, at), checkBytes/blocks.Size, func(lo, hi int) error {
				return infile.Wrap(s.path, s.file.Verdict(region.Sum(sums[lo-first:hi-first], lo-before)))
			})
		}
	}
	return raw.Bytes(sums), workers.wait()
}

func (o *sharedOpening[T]) blocks() (n int) {
	for _, s := range o.inputs.shards {
		for _, region := range s.inPlace.Regions() {
			n += region.Blocks()
		}
	}
	return n
}

// checkShare gives each region its sums, and checks this peer's share of the shards and of the rows.
func (o *sharedOpening[T]) checkShare(ctx context.Context, gathered []byte) error {
	sums := make([]uint32, o.blocks())
	copy(raw.Bytes(sums), gathered)
	first, end := o.peers.share(o.inputs.rows)
	workers := newWorkers(ctx)
	for i, s := range o.inputs.shards {
		for _, region := range s.inPlace.Regions() {
			region.Sums, sums = sums[:region.Blocks()], sums[region.Blocks():]
		}
		check := func(lo, hi int) error {
			b, err := s.slice(lo-s.first, hi-s.first)
			if err == nil {
				err = b.Validate()
			}
			return infile.Wrap(s.path, err)
		}
		if i%o.peers.Size == o.peers.Rank {
			// The empty range checks a shard that has no rows.
			workers.start(func() error { return cmp.Or(infile.Wrap(s.path, s.inPlace.Verify()), check(s.first, s.first)) })
		}
		workers.split(max(first, s.first), min(end, s.first+s.rows), int(checkBytes*int64(s.rows)/s.file.Size())+1, check)
	}
	return workers.wait()
}

// workers run tasks, one for each core at a time, until one fails or their context ends.
type workers struct {
	group *errgroup.Group
	ctx   context.Context
}

func newWorkers(ctx context.Context) workers {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	return workers{group, ctx}
}

func (w workers) start(task func() error) {
	w.group.Go(panics.Guard(func() error {
		if err := context.Cause(w.ctx); err != nil {
			return err
		}
		return task()
	}))
}

// split starts a task for each step of a range.
func (w workers) split(first, end, step int, task func(lo, hi int) error) {
	for lo := first; lo < end; lo += step {
		w.start(func() error { return task(lo, min(lo+step, end)) })
	}
}

func (w workers) wait() error { return w.group.Wait() }
