package text

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"slices"
	"strconv"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// readBody parses the rest of the text, and passes its entries to add in order.
func readBody[T sparse.Float](ctx context.Context, in *scanner, s *syntax, add func(*matrix.Chunk[T]) error, warn func(error)) error {
	jobs := func(yield func(ordered.Job[*matrix.Chunk[T]]) bool) {
		for {
			b, err := in.next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(ordered.Fail[*matrix.Chunk[T]](err))
				}
				return
			}
			if !yield(func() (*matrix.Chunk[T], error) {
				defer buffers.Put(b.buffer)
				return parseBlock[T](s, b)
			}) {
				return
			}
		}
	}
	for chunk, err := range ordered.Run(ctx, jobs) {
		if err == nil {
			err = add(chunk)
		}
		if err != nil {
			return err
		}
	}
	if in.unended > 0 {
		warn(matrix.Errorf(in.unended, "the last line has no line end, so the file may be cut short"))
	}
	return nil
}

func parseBlock[T sparse.Float](s *syntax, b block) (*matrix.Chunk[T], error) {
	c := &matrix.Chunk[T]{Row: make([]int32, 0, b.lines), Col: make([]int32, 0, b.lines), Value: make([]T, 0, b.lines)}
	for text, number := b.text, b.line; len(text) > 0; number++ {
		if s.indices == 2 && s.order == usualOrder && text[0]-'0' < 10 {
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
	return c, nil
}

// parseClean appends the entries of as many lines as are clean, and returns the
// text after them. A clean line is a valid entry, with indices of up to seven
// digits, the same single separator between its fields, and nothing else.
func parseClean[T sparse.Float](s *syntax, c *matrix.Chunk[T], text []byte) []byte {
	padded := text[:len(text)+slack]
	n, rows, cols, values := len(c.Value), c.Row[:cap(c.Row)], c.Col[:cap(c.Col)], c.Value[:cap(c.Value)]
	base, rowBound, colBound := uint64(s.base), uint64(s.rows.Size), uint64(s.cols.Size)
	var tail lineTail[T]

	at := 0
	for at < len(text) {
		row, rowDigits := leadingNumber(binary.LittleEndian.Uint64(padded[at:]))
		separator, colAt := padded[at+rowDigits], at+rowDigits+1
		col, colDigits := leadingNumber(binary.LittleEndian.Uint64(padded[colAt:]))
		if rowDigits&7 == 0 || colDigits&7 == 0 || row-base >= rowBound || col-base >= colBound {
			break
		}
		tailAt := colAt + colDigits
		if separator != tail.separator || !tail.matches(padded[tailAt:]) {
			if !isSeparator(separator) || !tail.parse(padded[tailAt:], separator, s.value) {
				break
			}
		}
		rows[n], cols[n], values[n] = int32(row-base), int32(col-base), tail.value
		n, at = n+1, tailAt+tail.length
	}
	c.Row, c.Col, c.Value = rows[:n], cols[:n], values[:n]
	return text[at:]
}

func isSeparator(b byte) bool { return b == '\t' || b == ' ' || b == ',' || b == ';' }

// leadingNumber returns the value and the count of the digits with which eight
// bytes of text begin, without a branch. The value of no digits is zero.
func leadingNumber(word uint64) (value uint64, digits int) {
	const each = 0x0101010101010101
	word ^= '0' * each
	// Adding 118 sets the top bit of a byte above 9. Only a byte whose top bit
	// is already set can carry, and it ends the number anyway.
	digits = bits.TrailingZeros64((word+118*each|word)&(0x80*each)) >> 3
	// Right-align the digits, then combine neighbours: pairs, fours and eights.
	word <<= uint(64 - 8*digits)
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32, digits
}

// A lineTail is what follows the column on a clean line, up to and with the
// line feed. Patterns and quantised weights repeat it from line to line, and
// comparing two words is far cheaper than parsing a number.
type lineTail[T sparse.Float] struct {
	separator   byte
	length      int
	words, mask [2]uint64
	value       T
}

func (t *lineTail[T]) matches(text []byte) bool {
	first, second := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[8:])
	return (first^t.words[0])&t.mask[0]|(second^t.words[1])&t.mask[1] == 0 && uint(t.length-1) < 16
}

// parse reads the tail with which text begins, and reports whether it is clean.
func (t *lineTail[T]) parse(text []byte, separator byte, hasValue bool) bool {
	end := bytes.IndexByte(text, '\n')
	field, value := bytes.TrimSuffix(text[:end], []byte{'\r'}), T(1)
	if hasValue {
		if len(field) == 0 || field[0] != separator || bytes.IndexByte(field, '_') >= 0 {
			return false
		}
		x, err := strconv.ParseFloat(string(field[1:]), 64)
		if value = T(x); err != nil || !matrix.Finite(value) {
			return false
		}
	} else if len(field) > 0 {
		return false
	}
	t.separator, t.length, t.value = separator, end+1, value
	t.words = [2]uint64{binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[8:])}
	t.mask = [2]uint64{1<<(8*t.length) - 1, 1<<(8*max(t.length-8, 0)) - 1}
	return true
}
