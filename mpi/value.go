package mpi

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// isElement reports whether a T can be an element of a buffer, and so needs no encoding.
func isElement[T any]() bool { return !bufferOf[T](nil).bad }

// travelsAsInC reports whether a T travels with nothing to say its type, since the other rank may be C's.
func travelsAsInC[T any](c *Comm) bool { return !c.isNull() && c.session.matchesC && isElement[T]() }

// SendValue sends any Go value, for [RecvValue] to receive as the same type. See
// "Values" in the package's documentation for how it travels.
func SendValue[T any](c *Comm, value T, dest, tag int) error {
	return named("SendValue", await(IsendValue(c, value, dest, tag)))
}

// IsendValue starts a [SendValue]. It sends a copy, so the value may be changed at once.
func IsendValue[T any](c *Comm, value T, dest, tag int) (_ *Request, err error) {
	defer rename("IsendValue", &err)
	if travelsAsInC[T](c) {
		return Isend(c, []T{value}, dest, tag)
	}
	p := parcelOf(value)
	if p.err != nil {
		return nil, p.err
	}
	return Isend(c, p.message(), dest, tag)
}

// RecvValue is like [Recv] for one value from [SendValue]. A message that does not
// hold a T is an [ErrType], and is used up; the Status then says whose it was.
func RecvValue[T any](ctx context.Context, c *Comm, source, tag int) (value T, status Status, err error) {
	const call = "RecvValue"
	defer rename(call, &err)
	m, err := c.awaitProbe(ctx, call, source, tag, true)
	if err != nil {
		return value, Status{}, err
	}
	if travelsAsInC[T](c) {
		one := make([]T, 1)
		b := bufferOf(one)
		if of, err := m.datatype(call, b); err == nil && of.InMemory(m.bytes) == b.unit {
			status, err = m.receive(call, b)
			return one[0], status, err
		}
	}
	message := make([]byte, m.bytes)
	if status, err = m.receive(call, bufferOf(message)); err != nil || source == ProcNull {
		return value, status, err
	}
	status.Count = 1
	p, ok := parcelIn(message)
	if !ok {
		return value, status, refuse(call, ErrType, "rank %d sent %d bytes, which are not one %v from SendValue", m.Source, m.bytes, nameOf[T]())
	}
	value, err = valueIn[T](p, m.Source)
	return value, status, err
}

// BcastValue returns the root's value on every rank. Other ranks' value is ignored.
func BcastValue[T any](c *Comm, value T, root int) (_ T, err error) {
	defer rename("BcastValue", &err)
	var zero T
	if travelsAsInC[T](c) {
		one := []T{value}
		err = Bcast(c, one, root)
		return one[0], err
	}
	var p parcel
	e := make([]envelope, 1)
	if c.Rank() == root {
		p = parcelOf(value)
		e[0] = p.envelope()
	}
	err = Bcast(c, e, root)
	if err := cmp.Or(err, p.err, e[0].failure(root)); err != nil {
		return zero, err
	}
	if !e[0].holdsValue() {
		if c.Rank() != root {
			p.bytes = make([]byte, e[0].size)
		}
		if err := Bcast(c, p.bytes, root); err != nil {
			return zero, err
		}
	}
	if c.Rank() == root {
		return value, nil
	}
	return valueIn[T](e[0].open(p.bytes), root)
}

// ScatterValue returns the root's values[r] on rank r. Other ranks' values are ignored.
func ScatterValue[T any](c *Comm, values []T, root int) (_ T, err error) {
	defer rename("ScatterValue", &err)
	var zero T
	if travelsAsInC[T](c) {
		one := make([]T, 1)
		err = Scatter(c, values, one, root)
		return one[0], err
	}
	var all shipment
	var unfit error
	if c.Rank() == root {
		all, unfit = ship(values)
	}
	e := make([]envelope, 1)
	err = Scatter(c, all.envelopes, e, root)
	if err := cmp.Or(err, unfit, e[0].failure(root)); err != nil {
		return zero, err
	}
	mine := make([]block, e[0].blocks())
	if e[0].more {
		if err := Scatterv(c, all.blocks, all.counts(), mine, root); err != nil {
			return zero, err
		}
	}
	return valueIn[T](e[0].open(bytesIn(mine)), root)
}

// GatherValue returns every rank's value on the root, in order of rank, and nil on the others.
func GatherValue[T any](c *Comm, value T, root int) (_ []T, err error) {
	const call = "GatherValue"
	defer rename(call, &err)
	if c.isNull() {
		return nil, errNullComm(call)
	}
	if err := c.checkRank(call, ErrRoot, "root", root); err != nil {
		return nil, err
	}
	if travelsAsInC[T](c) {
		var values []T
		if c.Rank() == root {
			values = make([]T, c.Size())
		}
		return values, Gather(c, []T{value}, values, root)
	}
	return gatherParcels(c, value, c.Rank() == root, func(send, recv []block, counts []int) error {
		return Gatherv(c, send, recv, counts, root)
	})
}

// AllgatherValue returns every rank's value, in order of rank.
func AllgatherValue[T any](c *Comm, value T) (_ []T, err error) {
	defer rename("AllgatherValue", &err)
	if travelsAsInC[T](c) {
		values := make([]T, c.Size())
		return values, Allgather(c, []T{value}, values)
	}
	return gatherParcels(c, value, true, func(send, recv []block, counts []int) error {
		return Allgatherv(c, send, recv, counts)
	})
}

// gatherParcels shows every rank all the envelopes, so that they fail together or not at all.
func gatherParcels[T any](c *Comm, value T, wanted bool, gather func(send, recv []block, counts []int) error) ([]T, error) {
	mine, unfit := ship([]T{value})
	all := shipment{envelopes: make([]envelope, c.Size())}
	if err := cmp.Or(Allgather(c, mine.envelopes, all.envelopes), unfit); err != nil {
		return nil, err
	}
	total := 0
	for rank := range all.envelopes {
		e := &all.envelopes[rank]
		if err := e.failure(rank); err != nil {
			return nil, err
		}
		if e.of != mine.envelopes[0].of {
			return nil, errOtherType[T](rank, e.of)
		}
		total += e.blocks()
	}
	if total > 0 {
		if err := checkBlocks(total); err != nil {
			return nil, err
		}
		if wanted {
			all.blocks = make([]block, total)
		}
		if err := gather(mine.blocks, all.blocks, all.counts()); err != nil {
			return nil, err
		}
	}
	if !wanted {
		return nil, nil
	}
	values := make([]T, c.Size())
	for rank := range values {
		e := &all.envelopes[rank]
		var err error
		if values[rank], err = valueIn[T](e.open(bytesIn(all.blocks)), rank); err != nil {
			return nil, err
		}
		all.blocks = all.blocks[e.blocks():]
	}
	return values, nil
}

// A shipment is several values: an envelope for each, and end to end the blocks of those that are too long for theirs.
type shipment struct {
	envelopes []envelope
	blocks    []block
}

// A block is the unit in which a "v" collective counts, since 32 bits would count only 2 GiB of bytes.
type block [blockBytes]byte

const blockBytes = 64

func bytesIn(blocks []block) []byte {
	if len(blocks) == 0 {
		return nil // which spares a short value the look at block's type
	}
	return bufferOf(blocks).bytes
}

// ship returns envelopes even if it fails, which then tell every rank so.
func ship[T any](values []T) (s shipment, err error) {
	s.envelopes = make([]envelope, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		p := parcelOf(values[i])
		s.envelopes[i] = p.envelope()
		at, n := len(s.blocks), s.envelopes[i].blocks()
		s.blocks = slices.Grow(s.blocks, n)[:at+n]
		copy(bytesIn(s.blocks[at:]), p.bytes)
		err = cmp.Or(p.err, checkBlocks(at+n))
	}
	for i := range s.envelopes {
		if s.envelopes[i].more = len(s.blocks) > 0; err != nil {
			s.envelopes[i].form = formUnfit
		}
	}
	return s, err
}

func (s *shipment) counts() []int {
	counts := make([]int, len(s.envelopes))
	for i := range counts {
		counts[i] = s.envelopes[i].blocks()
	}
	return counts
}

func checkBlocks(n int) error {
	if n > math.MaxInt32 && n > mostInShares() {
		return refuse("", ErrCount, "the values take %d bytes, but this MPI can move only %d in one call", n*blockBytes, mostInShares()*blockBytes)
	}
	return nil
}
