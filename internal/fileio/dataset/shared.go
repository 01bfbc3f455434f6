package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/fileio/blocks"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/kernel/parallel"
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
	if err := checkInputArguments(paths, width, options); err != nil {
		return nil, err
	}
	if peers.Rank < 0 || peers.Rank >= peers.Size || peers.AllGather == nil {
		return nil, errors.New("the peers need a Rank below their Size, and an AllGather")
	}
	// If this fails, Open will give the same warnings.
	var warnings []string
	quiet := *options
	quiet.Warn = func(message string) { warnings = append(warnings, message) }

	in := &Inputs[T]{Use: UseOf(paths)}
	err := in.openTogether(ctx, paths, width, &quiet, peers)
	if err == nil && options.Warn != nil && peers.Rank == 0 {
		for _, message := range warnings {
			options.Warn(message)
		}
	}
	return in.finishOpening(err)
}

// openTogether takes three rounds: the peers compare the files that they see, pool the sums of
// their shares of the bytes, and tell each other whether their shares of the rows are valid.
func (in *Inputs[T]) openTogether(ctx context.Context, paths []string, width int, options *matrix.Options, peers Peers) error {
	identities, err := peers.round(ctx, func() ([]byte, error) { return in.readHeaders(paths, width, options) })
	if err != nil {
		return err
	}
	for rank, theirs := range identities {
		if !slices.Equal(theirs, identities[0]) {
			return &NotSharedError{fmt.Sprintf("rank %d sees other files than rank 0 does", rank)}
		}
	}
	sums, err := peers.round(ctx, func() ([]byte, error) { return in.sumShare(ctx, peers) })
	if err != nil {
		return err
	}
	_, err = peers.round(ctx, func() ([]byte, error) { return nil, in.checkShare(ctx, peers, slices.Concat(sums...)) })
	return err
}

// round does a step on every peer, and returns all their results, or the first one's failure.
func (p Peers) round(ctx context.Context, step func() ([]byte, error)) ([][]byte, error) {
	const succeeded, failed = 0, 1 // the last byte of a message
	mine, err := step()
	if mine = append(mine, succeeded); err != nil {
		mine = append([]byte(err.Error()), failed)
	}
	all, err := p.AllGather(ctx, mine)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	if len(all) != p.Size || slices.ContainsFunc(all, func(message []byte) bool { return len(message) == 0 }) {
		return nil, fmt.Errorf("AllGather did not give a message from each of %d peers", p.Size)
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
func (in *Inputs[T]) readHeaders(paths []string, width int, options *matrix.Options) ([]byte, error) {
	paths, err := listShards(paths, options.Warning)
	if err != nil {
		return nil, err
	}
	identity := sha256.New()
	fmt.Fprintln(identity, width, options.InputScale, raw.Size[T]())
	err = in.openEach(paths, width, options, func(r *shardReader[T]) error {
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
func (in *Inputs[T]) sumShare(ctx context.Context, peers Peers) ([]byte, error) {
	first, end := peers.share(in.blocks())
	sums := make([]uint32, end-first)
	var work tasks
	at := 0
	for _, s := range in.shards {
		for _, region := range s.inPlace.Regions() {
			before := at
			at += region.Blocks()
			work.split(max(first, before), min(end, at), checkBytes/blocks.Size, func(lo, hi int) error {
				return infile.Wrap(s.path, s.file.Verdict(region.Sum(sums[lo-first:hi-first], lo-before)))
			})
		}
	}
	return raw.Bytes(sums), work.run(ctx)
}

func (in *Inputs[T]) blocks() (n int) {
	for _, s := range in.shards {
		for _, region := range s.inPlace.Regions() {
			n += region.Blocks()
		}
	}
	return n
}

// checkShare gives each region its sums, and checks this peer's share of the shards and of the rows.
func (in *Inputs[T]) checkShare(ctx context.Context, peers Peers, gathered []byte) error {
	sums := make([]uint32, in.blocks())
	copy(raw.Bytes(sums), gathered)
	first, end := peers.share(in.rows)
	var work tasks
	for i, s := range in.shards {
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
		if i%peers.Size == peers.Rank {
			// The empty range checks a shard that has no rows.
			work = append(work, func() error { return cmp.Or(infile.Wrap(s.path, s.inPlace.Verify()), check(s.first, s.first)) })
		}
		work.split(max(first, s.first), min(end, s.first+s.rows), int(checkBytes*int64(s.rows)/s.file.Size())+1, check)
	}
	return work.run(ctx)
}

// tasks are the parts of a peer's share, which can be done in any order.
type tasks []func() error

// split adds a task for each step of a range.
func (t *tasks) split(first, end, step int, task func(lo, hi int) error) {
	for lo := first; lo < end; lo += step {
		*t = append(*t, func() error { return task(lo, min(lo+step, end)) })
	}
}

// run does the tasks on all cores, until one fails or the context ends.
func (t tasks) run(ctx context.Context) error {
	return parallel.For(len(t), func(i int) error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		return t[i]()
	})
}
