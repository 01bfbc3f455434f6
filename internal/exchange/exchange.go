// Package exchange passes small structured values between ranks while a run is
// being set up.
package exchange

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"

	"github.com/millrace-hpc/millrace/collectives"
)

// All gives every rank the value of every rank, in order of rank.
func All[V any](ctx context.Context, key collectives.Key, mine V) ([]V, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(mine); err != nil {
		return nil, err
	}
	parts, err := collectives.AllGatherV(ctx, key, encoded.Bytes())
	if err != nil {
		return nil, err
	}
	values := make([]V, len(parts))
	for rank, part := range parts {
		if err := gob.NewDecoder(bytes.NewReader(part)).Decode(&values[rank]); err != nil {
			return nil, fmt.Errorf("rank %d may run another build of Millrace: %w", rank, err)
		}
	}
	return values, nil
}
