package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/number"
)

// A decoder gives the values of one type, other than null, as a table of text would have them.
type decoder struct {
	text   func(pq.Value) string
	number func(pq.Value) float64 // nil for a type that is no number
}

func decoderOf(t pq.Type) decoder {
	var logical format.LogicalTypeValue
	if annotation := t.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	switch logical := logical.(type) {
	case *format.DecimalType:
		return decimals(int(logical.Scale))
	case *format.DateType:
		return times(time.DateOnly, func(v pq.Value) time.Time { return time.Unix(int64(v.Int32())*secondsADay, 0) })
	case *format.TimeType:
		return times(timeOfDay, inUnit(logical.Unit))
	case *format.TimestampType:
		if logical.IsAdjustedToUTC {
			return times(timestamp+"-07:00", inUnit(logical.Unit))
		}
		return times(timestamp, inUnit(logical.Unit))
	case *format.UUIDType:
		return decoder{text: func(v pq.Value) string {
			b := v.ByteArray()
			return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		}}
	case *format.Float16Type:
		return floats(32, func(v pq.Value) float64 { return number.Half(binary.LittleEndian.Uint16(v.ByteArray())) })
	case *format.IntType:
		if !logical.IsSigned {
			return unsignedIntegers
		}
	}
	return physical(t.Kind())
}

// physical is for a type that means no more than how it is stored.
func physical(kind pq.Kind) decoder {
	switch kind {
	case pq.Boolean:
		return decoder{
			text:   func(v pq.Value) string { return [...]string{"False", "True"}[bit(v)] },
			number: func(v pq.Value) float64 { return float64(bit(v)) },
		}
	case pq.Int32, pq.Int64:
		return decoder{
			text:   func(v pq.Value) string { return strconv.FormatInt(signed(v), 10) },
			number: func(v pq.Value) float64 { return float64(signed(v)) },
		}
	case pq.Float:
		return floats(32, func(v pq.Value) float64 { return float64(v.Float()) })
	case pq.Double:
		return floats(64, pq.Value.Double)
	case pq.Int96: // Spark's timestamp: nanoseconds, and a Julian day
		return times(timestamp, func(v pq.Value) time.Time {
			const firstOf1970 = 2440588
			words := v.Int96()
			return time.Unix((int64(words[2])-firstOf1970)*secondsADay, int64(words[1])<<32|int64(words[0]))
		})
	}
	return decoder{text: func(v pq.Value) string { return string(v.ByteArray()) }}
}

func bit(v pq.Value) int {
	if v.Boolean() {
		return 1
	}
	return 0
}

func signed(v pq.Value) int64 {
	if v.Kind() == pq.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func unsigned(v pq.Value) uint64 {
	if v.Kind() == pq.Int32 {
		return uint64(v.Uint32())
	}
	return v.Uint64()
}

var unsignedIntegers = decoder{
	text:   func(v pq.Value) string { return strconv.FormatUint(unsigned(v), 10) },
	number: func(v pq.Value) float64 { return float64(unsigned(v)) },
}

func floats(bits int, value func(pq.Value) float64) decoder {
	return decoder{number: value, text: func(v pq.Value) string {
		switch x := value(v); {
		case math.IsNaN(x):
			return ""
		case x == math.Trunc(x) && math.Abs(x) < 1e21: // as an id is, in a column that has gaps
			return strconv.FormatFloat(x, 'f', 0, 64)
		default:
			return strconv.FormatFloat(x, 'g', -1, bits)
		}
	}}
}

// decimals are whole numbers of which so many digits follow the point.
func decimals(scale int) decoder {

	const mostDigits = 76 // as in Arrow
	if scale < 0 || scale > mostDigits {
		return decoder{text: func(pq.Value) string { return fmt.Sprint("a decimal of scale ", scale) }}
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	exact := func(v pq.Value) *big.Rat {
		if v.Kind() == pq.Int32 || v.Kind() == pq.Int64 {
			return new(big.Rat).SetFrac(big.NewInt(signed(v)), unit)
		}
		bytes := v.ByteArray() // big-endian two's complement
		whole := new(big.Int).SetBytes(bytes)
		if len(bytes) > 0 && bytes[0] >= 0x80 {
			whole.Sub(whole, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
		}
		return new(big.Rat).SetFrac(whole, unit)
	}
	return decoder{
		text: func(v pq.Value) string { return exact(v).FloatString(scale) },
		number: func(v pq.Value) float64 {
			x, _ := exact(v).Float64()
			return x
		},
	}
}

const (
	secondsADay = 24 * 60 * 60
	timeOfDay   = "15:04:05.999999999"
	timestamp   = time.DateOnly + " " + timeOfDay
)

func times(layout string, value func(pq.Value) time.Time) decoder {
	return decoder{text: func(v pq.Value) string { return value(v).UTC().Format(layout) }}
}

func inUnit(unit format.TimeUnit) func(pq.Value) time.Time {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return func(v pq.Value) time.Time { return time.UnixMilli(signed(v)) }
	case *format.MicroSeconds:
		return func(v pq.Value) time.Time { return time.UnixMicro(signed(v)) }
	}
	return func(v pq.Value) time.Time { return time.Unix(0, signed(v)) }
}

// numberOf also reads a number that is stored as text.
func (d decoder) numberOf(v pq.Value) (_ float64, ok bool) {
	if d.number != nil {
		return d.number(v), true
	}
	text := strings.TrimSpace(d.text(v))
	x, err := strconv.ParseFloat(text, 64)
	return x, err == nil && !strings.Contains(text, "_") // Go's digit separator
}

// textOf gives an empty cell for null.
func (d decoder) textOf(v pq.Value) string {
	if v.IsNull() {
		return ""
	}
	return d.text(v)
}

func (d decoder) labelOf(v pq.Value) string {
	if v.IsNull() {
		return ""
	}
	if x, ok := d.numberOf(v); ok {
		return matrix.Label(x)
	}
	return d.text(v)
}
