package parquet

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	pq "github.com/parquet-go/parquet-go"

	"github.com/millrace-hpc/millrace/internal/fileio/columns"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/memory"
)

const (
	// maxFooter limits the description of a file's columns and row groups.
	maxFooter = 100 << 20
	// costOfFooter is about how many bytes it takes to decode one byte of it.
	costOfFooter = 16
)

// A table is an open file, and the roles of its columns.
type table struct {
	columns.Roles
	file *pq.File
}

func open(r io.ReaderAt, size int64, hints matrix.Hints) (*table, error) {
	if err := checkFooter(r, size); err != nil {
		return nil, err
	}
	file, err := pq.OpenFile(r, size, pq.SkipPageIndex(true), pq.SkipBloomFilters(true))
	if err != nil {
		return nil, damaged(err)
	}
	rows := file.NumRows()
	for _, group := range file.RowGroups() {
		if group.NumRows() < 0 || group.NumRows() > rows {
			rows = -1
			break
		}
		rows -= group.NumRows()
	}
	if rows != 0 {
		return nil, damaged(errors.New("its row groups do not add up to its number of rows"))
	}
	fields := file.Root().Columns()
	t := &table{Roles: columns.Roles{Hints: hints, Count: len(fields), Names: make([]string, len(fields))}, file: file}
	for j, field := range fields {
		t.Names[j] = field.Name()
	}
	return t, t.Assign(columns.Evidence{
		Index:      t.pandasIndex(),
		IsEmpty:    func(int) bool { return false },
		MayBeIndex: func(j int) bool { return fields[j].Leaf() && decoderOf(fields[j].Type()).number == nil },
	})
}

// checkFooter refuses a footer that is too long, before it is read.
func checkFooter(r io.ReaderAt, size int64) error {
	var end [8]byte
	if _, err := r.ReadAt(end[:], max(size-8, 0)); err != nil || string(end[4:]) != Magic[:4] {
		return damaged(errors.New("it has no footer"))
	}
	length := int64(binary.LittleEndian.Uint32(end[:]))
	if length > maxFooter {
		return fmt.Errorf("the Parquet file's footer is over the limit of %d MiB; save it with larger row groups, or as several files", maxFooter>>20)
	}
	return memory.CheckFits(length * costOfFooter)
}

// pandasIndex returns the columns in which pandas has stored a DataFrame's index.
func (t *table) pandasIndex() (index []int) {
	var pandas struct {
		Index []json.RawMessage `json:"index_columns"` // each a name, or the description of a range
	}
	if text, ok := t.file.Lookup("pandas"); !ok || json.Unmarshal([]byte(text), &pandas) != nil {
		return nil
	}
	for _, entry := range pandas.Index {
		var name string
		if json.Unmarshal(entry, &name) == nil && slices.Contains(t.Names, name) {
			index = append(index, slices.Index(t.Names, name))
		}
	}
	return index
}

// A column is one that is read.
type column struct {
	decoder
	place, leaf int // among the table's columns, and among the file's chunks
	neuron      int // of a feature
}

// neededColumns returns the kept columns followed by any labels, and the features in the network's order.
func (t *table) neededColumns() (texts, features []*column, err error) {
	fields := t.file.Root().Columns()
	need := func(j int) *column {
		if field := fields[j]; field.Leaf() && !field.Repeated() {
			return &column{decoder: decoderOf(field.Type()), place: j, leaf: field.Index()}
		}
		if err == nil {
			err = t.Fault(j, errors.New("it holds lists or records; give each of their values a column of its own"))
		}
		return new(column)
	}
	for _, j := range t.Kept {
		texts = append(texts, need(j))
	}
	if t.Label >= 0 {
		texts = append(texts, need(t.Label))
	}
	features = make([]*column, t.Width())
	for j := range fields {
		if !t.IsSpare(j) {
			c := need(j)
			c.neuron = t.Neuron(j)
			features[c.neuron] = c
		}
	}
	return texts, features, err
}

// valueOf returns what a cell gives its neuron, which is NaN only where that is imputed.
func (t *table) valueOf(c *column, v pq.Value) (float64, error) {
	if v.IsNull() {
		return t.Missing(c.neuron)
	}
	x, ok := c.numberOf(v)
	switch {
	case c.number != nil && math.IsNaN(x):
		return t.Missing(c.neuron)
	case t.IsCategorical(c.neuron):
		return t.Category(c.neuron, c.text(v), false)
	case !ok:
		return 0, fmt.Errorf("the value %.60q is not a number", c.text(v))
	case math.IsNaN(x):
		return t.Missing(c.neuron)
	}
	return x, nil
}
