// Package exchange checks that the ranks of a run have been set up alike.
package exchange

import (
	"context"
	"fmt"
)

// A Setting is something that all ranks must have in common.
type Setting struct{ Name, Value string }

// An AllGather gives every rank the settings of every rank that calls it with the same
// key. Callers pass collectives.AllGatherValues, which this package may not import.
type AllGather[Key any] func(ctx context.Context, key Key, mine []Setting) ([][]Setting, error)

// Agree returns the same error on every rank if their settings differ.
func Agree[Key any](ctx context.Context, allGather AllGather[Key], key Key, settings []Setting) error {
	all, err := allGather(ctx, key, settings)
	if err != nil {
		return err
	}
	for rank, theirs := range all {
		for i, want := range all[0] {
			if i >= len(theirs) || theirs[i].Name != want.Name {
				return fmt.Errorf("ranks 0 and %d run different builds of Millrace", rank)
			}
			if theirs[i] != want {
				return fmt.Errorf("ranks must agree on %s, but rank 0 has %s and rank %d has %s", want.Name, want.Value, rank, theirs[i].Value)
			}
		}
	}
	return nil
}
