package matrix

import (
	"encoding/binary"
	"iter"
)

// Labels has a label for each row, in one byte if there are few classes.
type Labels struct {
	names  []string
	codeOf map[string]uint64
	codes  []byte // varints, which index names
}

// Append adds the labels of further rows.
func (l *Labels) Append(labels ...string) {
	for _, label := range labels {
		code, known := l.codeOf[label]
		if !known {
			if code = uint64(len(l.names)); code == 0 {
				l.codeOf = map[string]uint64{}
			}
			// The targets of a regression may all differ, and a map of them would save nothing.
			const mostClasses = 1 << 16
			if l.names = append(l.names, label); code < mostClasses {
				l.codeOf[label] = code
			}
		}
		l.codes = binary.AppendUvarint(l.codes, code)
	}
}

// None reports whether there is no label.
func (l *Labels) None() bool { return len(l.codes) == 0 }

// All yields the labels in order.
func (l *Labels) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for codes := l.codes; len(codes) > 0; {
			code, n := binary.Uvarint(codes)
			if codes = codes[n:]; !yield(l.names[code]) {
				return
			}
		}
	}
}
