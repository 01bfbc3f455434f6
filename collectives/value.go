package collectives

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/gobs"
	"github.com/millrace-hpc/millrace/internal/raw"
)

func valueSignature[T any](kind keyed.Kind, root int) signature {
	return signature{Kind: kind, Element: keyed.Encoded, Length: int(gobs.TypeOf[T]())}.withRoot(root)
}

// SendValue is [Send] for any Go value that [encoding/gob] can encode whole. If this
// one can't be, SendValue fails, and so does the [RecvValue] that would have had it.
func SendValue[T any](ctx context.Context, key Key, to int, value T) error {
	packed, unfit := pack(value)
	return perform(ctx, key, valueSignature[T](keyed.KindSend, to), checkRank("destination", to, key.size()), func(c call) error {
		return cmp.Or(c.SendMessage(packed), unfit)
	})
}

// RecvValue is [Recv] for what [SendValue] sent. A value of another type is a [MismatchError],
// and is left for another receive. One that can't be encoded or decoded is consumed.
func RecvValue[T any](ctx context.Context, key Key, from int) (value T, sender int, err error) {
	var packed []byte
	sender, err = receive(ctx, key, from, valueSignature[T](keyed.KindRecv, from), func(size int) []byte { return allocate(&packed, size) })
	if err != nil {
		return value, sender, err
	}
	if value, err = unpack[T](sender, packed); err != nil {
		err = callError(ctx, key, keyed.KindRecv, err)
	}
	return value, sender, err
}

// BroadcastValue returns root's value on every rank, as [encoding/gob] copies it. The
// other ranks' value is ignored. If it can't be encoded, every rank's call fails.
func BroadcastValue[T any](ctx context.Context, key Key, root int, value T) (result T, err error) {
	err = perform(ctx, key, valueSignature[T](kindBroadcastValue, root), checkRank("root", root, key.size()), func(c call) error {
		var packed, size []byte
		if c.rank == root {
			packed, _ = pack(value) // unpack reports a failure, on every rank
			size = appendInt(nil, len(packed))
		}
		size, err := c.Handshake(size, nil)
		if err != nil {
			return err
		}
		if c.rank != root {
			packed = make([]byte, readInt(size))
		}
		if _, err := c.broadcast(c.rank == root, packed); err != nil {
			return err
		}
		result, err = unpack[T](root, packed)
		return keyed.Unanimous(err)
	})
	return result, err
}

// GatherValues returns every rank's value on root, as [encoding/gob] copies it, and
// nil on the other ranks. If any can't be encoded, every rank's call fails.
func GatherValues[T any](ctx context.Context, key Key, root int, value T) ([]T, error) {
	return gatherValues(ctx, key, kindGatherValues, root, checkRank("root", root, key.size()), value)
}

// AllGatherValues is [GatherValues] with the result on every rank.
func AllGatherValues[T any](ctx context.Context, key Key, value T) ([]T, error) {
	return gatherValues(ctx, key, kindAllGatherValues, everyRank, nil, value)
}

func gatherValues[T any](ctx context.Context, key Key, kind keyed.Kind, root int, invalid error, value T) ([]T, error) {
	return performFor(ctx, key, valueSignature[T](kind, root), invalid, func(c call) (values []T, err error) {
		packed, unfit := pack(value)
		if err := c.agreeOnFailure(unfit); err != nil {
			return nil, err
		}
		parts, err := gatherParts(c, root, packed)
		if err != nil {
			return nil, err
		}
		for rank, part := range parts {
			decoded, err := unpack[T](rank, part)
			if err != nil {
				return nil, keyed.Unanimous(err)
			}
			values = append(values, decoded)
		}
		return values, nil
	})
}

// agreeOnFailure returns, on every rank, the failure of the first rank that has one.
func (c call) agreeOnFailure(own error) error {
	first := []int{c.size}
	if own != nil {
		first[0] = c.rank
	}
	least, _ := reductionOf[int](Min) // which is defined
	if err := c.reduce(everyRank, raw.Bytes(first), least); err != nil || first[0] == c.size {
		return err
	}
	var text []byte
	if c.rank == first[0] {
		text = []byte(own.Error())
	}
	text, err := c.Handshake(text, nil)
	if err != nil {
		return err
	}
	return keyed.Unanimous(valueError(first[0], errors.New(string(text))))
}

// A packed value ends with a byte that says what comes before it.
const (
	holdsValue   = iota // its encoding
	holdsFailure        // the text of why it has none
)

// pack returns a message even if it fails, so that no receiver is left waiting.
func pack[T any](value T) ([]byte, error) {
	encoded, err := gobs.Encode(value)
	if err != nil {
		return append([]byte(err.Error()), holdsFailure), err
	}
	return append(encoded, holdsValue), nil
}

func unpack[T any](sender int, packed []byte) (value T, err error) {
	if body, holds := packed[:len(packed)-1], packed[len(packed)-1]; holds == holdsFailure {
		err = errors.New(string(body))
	} else if value, err = gobs.Decode[T](body); err == nil {
		return value, nil
	}
	return value, valueError(sender, err)
}

func valueError(sender int, err error) error {
	return fmt.Errorf("the value of rank %d: %w", sender, err)
}
