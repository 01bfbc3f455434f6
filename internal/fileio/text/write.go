package text

import (
	"fmt"
	"strconv"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// An Encoder writes lines of two indices and a value, with digits enough for
// the value to read back exactly.
type Encoder[T sparse.Float] struct {
	Separator byte
	// Scientific prefers the form 6.250000e-02, as the challenge's layers have.
	Scientific bool

	last T
	tail []byte // the text of last, which often repeats, and the line's end
}

// Append adds a line to dst.
func (e *Encoder[T]) Append(dst []byte, row, col int, value T) []byte {
	if value != e.last || e.tail == nil {
		e.last, e.tail = value, append(e.appendValue(append(e.tail[:0], e.Separator), value), '\n')
	}
	dst = append(strconv.AppendInt(dst, int64(row), 10), e.Separator)
	return append(strconv.AppendInt(dst, int64(col), 10), e.tail...)
}

func (e *Encoder[T]) appendValue(dst []byte, value T) []byte {
	if e.Scientific {
		if text := strconv.AppendFloat(dst, float64(value), 'e', 6, 64); readsBack(text[len(dst):], value) {
			return text
		}
	}
	return AppendValue(dst, value)
}

// AppendValue adds a value, with the fewest digits that read back exactly.
func AppendValue[T sparse.Float](dst []byte, value T) []byte {
	if raw.Size[T]() == 4 {
		if text := strconv.AppendFloat(dst, float64(value), 'g', -1, 32); readsBack(text[len(dst):], value) {
			return text
		}
	}
	return strconv.AppendFloat(dst, float64(value), 'g', -1, 64)
}

func readsBack[T sparse.Float](text []byte, value T) bool {
	// Most programs, like this one, read a float32 by way of float64.
	x, err := strconv.ParseFloat(string(text), 64)
	return err == nil && T(x) == value
}

// MarketHeader returns what precedes the triplets of a Matrix Market file.
func MarketHeader(rows, cols, entries int) []byte {
	return fmt.Appendf(nil, "%%%%MatrixMarket matrix coordinate real general\n%d %d %d\n", rows, cols, entries)
}
