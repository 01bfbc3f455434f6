// Package exchange passes small structured values between ranks while a run is
// being set up. It does the encoding, and its callers supply the communication.
package exchange

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
)

// An AllGather gives every rank the bytes of every rank that calls it with the same
// key. Callers pass collectives.AllGatherV, which this package may not import.
type AllGather[Key any] func(ctx context.Context, key Key, mine []byte) ([][]byte, error)

// All gives every rank the value of every rank, in order of rank.
func All[Key, V any](ctx context.Context, allGather AllGather[Key], key Key, mine V) ([]V, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(mine); err != nil {
		return nil, err
	}
	parts, err := allGather(ctx, key, encoded.Bytes())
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
