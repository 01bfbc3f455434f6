package collectives

import (
	"context"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// AnyRank makes a receive take a message from whichever rank has sent one.
const AnyRank = keyed.AnyRank

// Send sends data to one rank, which may be the caller's own. Messages from one
// sender on one key are received in the order in which they were sent.
//
// Up to 32 KiB is copied and Send returns at once, while the budget lasts (see
// [WithBudget]). Otherwise Send may wait for the matching receive. If Send
// returns an error, the message is never received.
func Send[T any](ctx context.Context, key Key, to int, data []T) error {
	s := signatureOf[T](keyed.KindSend, len(data)).withRoot(to)
	return perform(ctx, key, s, checkRank("destination", to, key.size()), func(c call) error {
		return c.SendMessage(raw.Bytes(data))
	})
}

// Recv returns the next message on the key from one rank, or from [AnyRank], and
// says who sent it. A message of another type is a [MismatchError]. If Recv
// returns an error, it has consumed nothing.
func Recv[T any](ctx context.Context, key Key, from int) (data []T, sender int, err error) {
	sender, err = receive(ctx, key, from, signatureOf[T](keyed.KindRecv, none), func(size int) []byte { return allocate(&data, size) })
	if err != nil {
		return nil, sender, err
	}
	return data, sender, nil
}

// RecvInto is [Recv] into the first n elements of buf; the rest are unspecified
// if a sender cancelled meanwhile. A longer message is a [MismatchError].
func RecvInto[T any](ctx context.Context, key Key, from int, buf []T) (n, sender int, err error) {
	sender, err = receive(ctx, key, from, signatureOf[T](keyed.KindRecv, len(buf)), func(size int) []byte {
		n = size / raw.Size[T]()
		return raw.Bytes(buf[:n])
	})
	if err != nil {
		return 0, sender, err
	}
	return n, sender, nil
}

// receive takes a message into the memory that place returns for its size in bytes.
func receive(ctx context.Context, key Key, from int, s signature, place func(size int) []byte) (sender int, err error) {
	var invalid error
	if from != AnyRank {
		invalid = checkRank("source", from, key.size())
	}
	sender = from
	err = perform(ctx, key, s.withRoot(from), invalid, func(c call) (err error) {
		sender, err = c.RecvMessage(place)
		return err
	})
	return sender, err
}

// AfterMessage calls f on a goroutine of its own, once, as soon as a message is
// waiting unreceived on the key. It replaces any f that is still registered for
// the key. It suits a key that is rarely used, since nothing runs until then.
// A panic in f aborts the channel.
func AfterMessage(key Key, f func()) {
	if key.group != nil {
		key.group.members.AfterMessage(key.name, f)
	}
}
