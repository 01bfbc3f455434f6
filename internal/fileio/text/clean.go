package text

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// parseClean appends the entries of as many lines as are clean, and returns the
// text after them. A clean line is a valid entry, with indices of up to seven
// digits, the same single separator between its fields, and nothing else.
//
// Finding where fields end is a chain of dependent loads, so it is done once
// for a run of lines of the same form. Sorted indices seldom change their
// number of digits, and patterns and quantised weights repeat their value.
func parseClean[T sparse.Float](s *syntax, c *matrix.Chunk[T], text []byte) []byte {
	n, rows, cols, values := len(c.Value), c.Row[:cap(c.Row)], c.Col[:cap(c.Col)], c.Value[:cap(c.Value)]
	var f form
	for len(text) > 0 && f.learn(text, s.value) && matrix.Finite(T(f.value)) {
		lines := f.parseRun(s, rows[n:], cols[n:], text)
		if lines == 0 {
			break
		}
		for k := range values[n : n+lines] {
			values[n+k] = T(f.value)
		}
		n, text = n+lines, text[lines*f.length:]
	}
	c.Row, c.Col, c.Value = rows[:n], cols[:n], values[:n]
	return text
}

// A form is what some clean lines have in common: all but the values of the digits
// in their indices. "12 345 0.5" and "13 872 0.5" have one form. Its tail is what
// follows the column, with the line feed.
type form struct {
	rowDigits, colDigits, length int
	separator                    byte
	tail                         [2]uint64 // its first maxTail bytes
	value                        float64
}

const maxTail = 16

// learn takes the form of the first line of text, and reports whether it is
// that of a clean line.
func (f *form) learn(text []byte, hasValue bool) bool {
	padded := text[:len(text)+slack]
	f.rowDigits = countDigits(load(padded, 0))
	f.separator, f.colDigits = padded[f.rowDigits], countDigits(load(padded, f.rowDigits+1))
	if f.rowDigits%8 == 0 || f.colDigits%8 == 0 || !isSeparator(f.separator) {
		return false
	}
	tailAt := f.rowDigits + 1 + f.colDigits
	f.length = tailAt + bytes.IndexByte(text[tailAt:], '\n') + 1
	field := bytes.TrimSuffix(text[tailAt:f.length-1], []byte{'\r'})
	if !hasValue {
		f.tail, f.value = [2]uint64{load(padded, tailAt)}, 1
		return len(field) == 0
	}

	// A run may have ended only because an index gained a digit.
	tail, tailLength := [2]uint64{load(padded, tailAt), load(padded, tailAt+8)}, f.length-tailAt
	tail[0], tail[1] = tail[0]&lowBytes(tailLength), tail[1]&lowBytes(tailLength-8)
	if len(field) == 0 || field[0] != f.separator {
		return false
	}
	if tail == f.tail && tailLength <= maxTail {
		return true
	}
	value, err := strconv.ParseFloat(string(field[1:]), 64)
	f.tail, f.value = tail, value
	return err == nil && bytes.IndexByte(field, '_') < 0
}

// parseRun reads the indices of the lines of this form with which text begins,
// as long as they are within bounds, and returns the number of lines.
func (f *form) parseRun(s *syntax, rows, cols []int32, text []byte) int {
	colAt := (f.rowDigits + 1) & 15
	tailAt := (colAt + f.colDigits) & 15
	tailLength, most := f.length-tailAt, min(len(rows), len(cols))
	if tailLength > maxTail {
		most = 1 // the tail is too long to compare
	}
	var (
		// Shifting a word left drops what follows its digits.
		rowShift, colShift = uint(64-8*f.rowDigits) & 63, uint(64-8*f.colDigits) & 63
		tailMask           = [2]uint64{lowBytes(tailLength), lowBytes(tailLength - 8)}
		base               = uint64(s.base)
		padded             = text[:len(text)+slack]
	)
	n := 0
	for at := 0; n < most && at < len(text); n, at = n+1, at+f.length {
		line := (*[slack]byte)(padded[at:])[:]
		row, col := (load(line, 0)^zeros)<<rowShift, (load(line, colAt)^zeros)<<colShift
		differs := nonDigits(row) | nonDigits(col) | uint64(line[(colAt-1)&15]^f.separator) |
			(load(line, tailAt)^f.tail[0])&tailMask[0] | (load(line, tailAt+8)^f.tail[1])&tailMask[1]
		row, col = decimal(row)-base, decimal(col)-base
		if differs != 0 || row >= uint64(s.rows.Size) || col >= uint64(s.cols.Size) {
			break
		}
		rows[n], cols[n] = int32(row), int32(col)
	}
	return n
}

func isSeparator(b byte) bool { return b == '\t' || b == ' ' || b == ',' || b == ';' }

// The rest works on eight bytes of text at once. Digits become the numbers 0 to
// 9 by an exclusive or with zeros.
const (
	eachByte = 0x0101010101010101
	zeros    = '0' * eachByte
)

func load(text []byte, at int) uint64 { return binary.LittleEndian.Uint64(text[at : at+8]) }

// lowBytes returns a mask of the first n bytes of a word.
func lowBytes(n int) uint64 { return 1<<(8*uint(max(n, 0))) - 1 }

// nonDigits sets the top bit of each byte above 9. A carry can set it in a later
// byte too, but only after one that is rightly set.
func nonDigits(word uint64) uint64 { return (word + 118*eachByte | word) & (0x80 * eachByte) }

func countDigits(text uint64) int { return bits.TrailingZeros64(nonDigits(text^zeros)) / 8 }

// decimal returns the value of eight digits, by combining pairs, fours and eights.
func decimal(digits uint64) uint64 {
	digits = digits * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	digits = digits * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return digits * (10000<<32 + 1) >> 32
}
