package dataset

import (
	"iter"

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

// MayHaveLabels reports, from their first lines alone, whether the inputs that
// [Open] would open have labels. It leaves a pipe unread, and says that it may.
func MayHaveLabels(paths []string, width int, options *matrix.Options) bool {
	paths, _ = listShards(paths, func(error) {})
	if len(paths) == 0 || width < 0 || width > sparse.MaxWidth {
		return false
	}
	if infile.IsStream(paths[0]) {
		return options.Format != matrix.Triplets
	}
	has, _ := infile.Read(paths[0], func(s *infile.Source) (bool, error) { // Open will report any error
		return s.Format == infile.Text && text.HasLabels(s, options.InputHints(width)), nil
	})
	return has
}
