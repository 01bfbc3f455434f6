package text

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/sparse"
)

// readBody parses the rest of the text, and passes its entries to add in order.
func readBody[T sparse.Float](ctx context.Context, in *scanner, s *syntax, add func(*matrix.Chunk[T]) error, warn func(error)) error {
	err := eachBlock(ctx, in, func(b block) (*matrix.Chunk[T], error) { return parseBlock[T](s, b) }, add)
	if err == nil {
		in.warnIfUnended(warn)
	}
	return err
}

// eachBlock parses the remaining blocks in parallel, and passes what they hold to add in order.
func eachBlock[Part any](ctx context.Context, in *scanner, parse func(block) (Part, error), add func(Part) error) error {
	jobs := func(yield func(ordered.Job[Part]) bool) {
		for {
			b, err := in.next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(ordered.Fail[Part](err))
				}
				return
			}
			if !yield(func() (Part, error) {
				if b.buffer != nil {
					defer buffers.Put(b.buffer)
				}
				return parse(b)
			}) {
				return
			}
		}
	}
	for part, err := range ordered.RunWithin(ctx, in.blocksAtOnce, jobs) {
		if err == nil {
			err = add(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func parseBlock[T sparse.Float](s *syntax, b block) (*matrix.Chunk[T], error) {
	c := &matrix.Chunk[T]{Row: make([]int32, 0, b.lines), Col: make([]int32, 0, b.lines), Value: make([]T, 0, b.lines)}
	for text, number := b.text, b.line; len(text) > 0; number++ {
		if s.indices == 2 && s.order == usualOrder && s.others == 0 && text[0]-'0' < 10 {
			c.Mark(number)
			before := len(c.Value)
			if text = parseClean(s, c, text); len(text) == 0 {
				break
			}
			number += len(c.Value) - before
		}

		end := bytes.IndexByte(text, '\n')
		line := string(text[:end])
		text = text[end+1:]
		if f := split(line); f.count > 0 {
			row, col, value, err := parseLine[T](s, line, f)
			if err != nil {
				return nil, &matrix.LineError{Line: number, Err: err}
			}
			c.Mark(number)
			c.Append(row, col, value)
		}
	}
	if len(c.Value) < b.lines/2 { // mostly comments, whose room is not worth keeping
		c.Row, c.Col, c.Value = slices.Clone(c.Row), slices.Clone(c.Col), slices.Clone(c.Value)
	}
	c.Extent() // here in parallel, not later in turn
	return c, nil
}
