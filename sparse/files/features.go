package files

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
)

// A Feature describes one of the values that a network takes. Its fields are:
//
//   - Name, the column that holds it. Either all features have one, or none has.
//   - Categories, the texts that a cell may hold, if it is no number. Each reaches the network as its index.
//   - Unknown, what any other text becomes. If it is nil, such text is refused.
//   - Imputed, which says that the network fills in a missing value. That reaches it as NaN.
type Feature = matrix.Feature

// Features describes the values that the network takes, for [Options.Features].
// It returns nil if the network's files say nothing of them.
func (n *Network) Features() []Feature { return slices.Clone(n.stack.features()) }

// encodes reports whether inputs may hold more than finite numbers.
func (o *Options) encodes() bool {
	return slices.ContainsFunc(o.Features, func(f Feature) bool { return f.Imputed || len(f.Categories) > 0 })
}
