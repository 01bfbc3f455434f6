package dataset

import (
	"iter"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/sparse"
)

// Labels yields the true class of each row, if the files have them.
func (in *Inputs[T]) Labels() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, s := range in.shards {
			for label := range s.labels.All() {
				if !yield(label) {
					return
				}
			}
		}
	}
}

// HasLabelSets reports whether each of [Inputs.Labels] is any number of labels, with commas between them.
func (in *Inputs[T]) HasLabelSets() bool {
	return slices.ContainsFunc(in.shards, func(s *shard[T]) bool { return s.labelSets })
}

// MayHaveLabels reports, from their first lines alone, whether the inputs that
// [Open] would open have labels. It leaves a pipe unread, and says that it may.
func MayHaveLabels(paths []string, width int, options *matrix.Options) bool {
	return width >= 0 && width <= sparse.MaxWidth && firstShardMay(paths, options.Format != matrix.Triplets, func(s *infile.Source) bool {
		return s.HasLabels(options.InputHints(width))
	})
}

// MayHaveLabelSets is [MayHaveLabels] for several labels a row, which only svmlight can hold.
func MayHaveLabelSets(paths []string, options *matrix.Options) bool {
	hints := options.Hints()
	return options.NeedsTable() == nil && firstShardMay(paths, hints.Format == "" || hints.Format == matrix.SVMLight, func(s *infile.Source) bool {
		return s.Format == infile.Text && text.IsSVMLight(s, hints)
	})
}

// firstShardMay returns what look says of the first shard, or ifStream if that can be read only once.
func firstShardMay(paths []string, ifStream bool, look func(*infile.Source) bool) bool {
	paths, _ = listShards(paths, func(error) {})
	if len(paths) == 0 {
		return false
	}
	if infile.IsStream(paths[0]) {
		return ifStream
	}
	may, _ := infile.Read(paths[0], func(s *infile.Source) (bool, error) { return look(s), nil }) // Open will report any error
	return may
}
