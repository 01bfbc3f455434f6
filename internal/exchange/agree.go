// Package exchange lets rank 0 settle things for all ranks, such as whether they have been set up alike.
package exchange

import (
	"context"
	"fmt"
)

// A Setting is something that all ranks must have in common.
type Setting struct{ Name, Value string }

// Agree returns the same error on every rank if their settings differ.
func Agree[Key any](ctx context.Context, gather Gather[Key, []Setting], broadcast Broadcast[Key, Decision[bool]], key Key, settings []Setting) error {
	_, err := Decide(ctx, gather, broadcast, key, settings, func(all [][]Setting) (bool, error) { return true, compare(all) })
	return err
}

func compare(all [][]Setting) error {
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
