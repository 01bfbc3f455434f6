package mpi

import (
	"cmp"
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/gobs"
)

// isElement reports whether a T can be an element of a buffer, and so travels as itself.
func isElement[T any]() bool { return !bufferOf[T](nil).bad }

// SendValue sends any Go value, for [RecvValue] to receive as the same type. See
// "Values" in the package's documentation for how it travels.
func SendValue[T any](c *Comm, value T, dest, tag int) error {
	return named("SendValue", await(IsendValue(c, value, dest, tag)))
}

// IsendValue starts a [SendValue]. It sends a copy, so the value may be changed at once.
func IsendValue[T any](c *Comm, value T, dest, tag int) (r *Request, err error) {
	const call = "IsendValue"
	if isElement[T]() {
		r, err = Isend(c, []T{value}, dest, tag)
		return r, named(call, err)
	}
	encoded, err := gobs.Encode(value)
	if err != nil {
		return nil, errOfValue(call, err)
	}
	r, err = Isend(c, encoded, dest, tag)
	return r, named(call, err)
}

// RecvValue is like [Recv] for one value from [SendValue]. A message that does not
// hold a T is an [ErrType], and is used up; the Status then says whose it was.
func RecvValue[T any](ctx context.Context, c *Comm, source, tag int) (value T, status Status, err error) {
	const call = "RecvValue"
	m, err := c.awaitProbe(ctx, call, source, tag, true)
	if err != nil {
		return value, Status{}, err
	}
	one := make([]T, 1)
	b := bufferOf(one)
	of, err := m.datatype(call, b)
	fits := err == nil && !b.bad && of.InMemory(m.bytes) == b.unit
	if !fits {
		b = bufferOf(make([]byte, m.bytes))
	}
	if status, err = m.receive(call, b); err != nil || source == ProcNull {
		return value, status, err
	}
	switch status.Count = 1; {
	case fits:
		value = one[0]
	case isElement[T]():
		err = fmt.Errorf("rank %d sent %d bytes, which are not one %T", m.Source, m.bytes, value)
	default:
		value, err = gobs.Decode[T](b.bytes)
	}
	return value, status, errOfValue(call, err)
}

// BcastValue returns the root's value on every rank. Other ranks' value is ignored.
func BcastValue[T any](c *Comm, value T, root int) (_ T, err error) {
	defer rename("BcastValue", &err)
	var zero T
	if isElement[T]() {
		one := []T{value}
		err = Bcast(c, one, root)
		return one[0], err
	}
	mine := parcel{sizes: make([]int, 1)}
	if c.Rank() == root {
		mine = encode(value)
	}
	if err := Bcast(c, mine.sizes, root); err != nil {
		return zero, err
	}
	if mine.sizes[0] == failed {
		return zero, mine.failure(root)
	}
	if c.Rank() == root {
		return value, Bcast(c, mine.bytes, root)
	}
	mine.allocate()
	if err := Bcast(c, mine.bytes, root); err != nil {
		return zero, err
	}
	return decodeOne[T](mine.bytes)
}

// ScatterValue returns the root's values[r] on rank r. Other ranks' values are ignored.
func ScatterValue[T any](c *Comm, values []T, root int) (_ T, err error) {
	defer rename("ScatterValue", &err)
	var zero T
	if isElement[T]() {
		one := make([]T, 1)
		err = Scatter(c, values, one, root)
		return one[0], err
	}
	var all parcel
	if c.Rank() == root {
		all = encode(values...)
	}
	mine := parcel{sizes: make([]int, 1), err: all.err}
	if err := Scatter(c, all.sizes, mine.sizes, root); err != nil {
		return zero, err
	}
	if mine.sizes[0] == failed {
		return zero, mine.failure(root)
	}
	mine.allocate()
	if err := Scatterv(c, all.bytes, all.sizes, mine.bytes, root); err != nil {
		return zero, err
	}
	return decodeOne[T](mine.bytes)
}

// GatherValue returns every rank's value on the root, in order of rank, and nil on the others.
func GatherValue[T any](c *Comm, value T, root int) (_ []T, err error) {
	defer rename("GatherValue", &err)
	if isElement[T]() {
		var values []T
		if c.Rank() == root {
			values = make([]T, c.Size())
		}
		return values, Gather(c, []T{value}, values, root)
	}
	return gatherEncoded(c, value, c.Rank() == root, func(send, recv []byte, counts []int) error {
		return Gatherv(c, send, recv, counts, root)
	})
}

// AllgatherValue returns every rank's value, in order of rank.
func AllgatherValue[T any](c *Comm, value T) (_ []T, err error) {
	defer rename("AllgatherValue", &err)
	if isElement[T]() {
		values := make([]T, c.Size())
		return values, Allgather(c, []T{value}, values)
	}
	return gatherEncoded(c, value, true, func(send, recv []byte, counts []int) error {
		return Allgatherv(c, send, recv, counts)
	})
}

// gatherEncoded tells every rank all the sizes, so that they fail together or not at all.
func gatherEncoded[T any](c *Comm, value T, wanted bool, gather func(send, recv []byte, counts []int) error) ([]T, error) {
	mine := encode(value)
	all := parcel{sizes: make([]int, c.Size())}
	if err := Allgather(c, mine.sizes, all.sizes); err != nil {
		return nil, err
	}
	total := 0
	for rank, size := range all.sizes {
		if total += size; size == failed {
			return nil, mine.failure(rank)
		}
	}
	if err := checkTotal(total); err != nil {
		return nil, err
	}
	if !wanted {
		return nil, gather(mine.bytes, nil, nil)
	}
	all.allocate()
	if err := gather(mine.bytes, all.bytes, all.sizes); err != nil {
		return nil, err
	}
	values := make([]T, c.Size())
	for rank, size := range all.sizes {
		var err error
		if values[rank], err = decodeOne[T](all.bytes[:size]); err != nil {
			return nil, err
		}
		all.bytes = all.bytes[size:]
	}
	return values, nil
}

// A parcel is encoded values, end to end.
type parcel struct {
	bytes []byte
	sizes []int // of each value; all are failed if there is an error
	err   error
}

// failed is the size that tells other ranks not to wait for a value.
const failed = -1

func encode[T any](values ...T) parcel {
	p := parcel{sizes: make([]int, len(values))}
	for i := 0; i < len(values) && p.err == nil; i++ {
		encoded, err := gobs.Encode(values[i])
		if p.sizes[i], p.err = len(encoded), errOfValue("", err); i == 0 {
			p.bytes = encoded
		} else {
			p.bytes = append(p.bytes, encoded...)
		}
	}
	if p.err = cmp.Or(p.err, checkTotal(len(p.bytes))); p.err != nil {
		for i := range p.sizes {
			p.sizes[i] = failed
		}
	}
	return p
}

func checkTotal(bytes int) error {
	if most := mostInShares(); bytes > most {
		return refuse("", ErrCount, "the values take %d bytes, but this MPI can count only %d", bytes, most)
	}
	return nil
}

func (p *parcel) allocate() {
	total := 0
	for _, size := range p.sizes {
		total += size
	}
	p.bytes = make([]byte, total)
}

// failure is the error for a rank that has sent the size failed, unless this rank has one of its own.
func (p *parcel) failure(rank int) error {
	return cmp.Or(p.err, refuse("", ErrType, "rank %d could not encode its value", rank))
}

func decodeOne[T any](encoded []byte) (T, error) {
	value, err := gobs.Decode[T](encoded)
	return value, errOfValue("", err)
}

func errOfValue(call string, err error) error {
	if err == nil {
		return nil
	}
	return refuse(call, ErrType, "%v", err)
}
