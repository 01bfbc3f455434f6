// Package safetensors reads and writes the container that is described at
// github.com/huggingface/safetensors: the size of a JSON header, that header,
// and then little-endian tensors in row order with no gaps.
package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/number"
)

// MaxHeader is the format's own limit on the size of a header.
const MaxHeader = 100_000_000

const (
	sizeBytes   = 8
	metadataKey = "__metadata__"
)

var types = map[string]number.Type{
	"BOOL": {Kind: number.Bool, Size: 1},
	"I8":   {Kind: number.Int, Size: 1}, "U8": {Kind: number.Uint, Size: 1},
	"I16": {Kind: number.Int, Size: 2}, "U16": {Kind: number.Uint, Size: 2},
	"I32": {Kind: number.Int, Size: 4}, "U32": {Kind: number.Uint, Size: 4},
	"I64": {Kind: number.Int, Size: 8}, "U64": {Kind: number.Uint, Size: 8},
	"F16": {Kind: number.Float, Size: 2}, "BF16": {Kind: number.Brain, Size: 2},
	"F32": {Kind: number.Float, Size: 4}, "F64": {Kind: number.Float, Size: 8},
}

// A File is a parsed file, whose tensors share its memory.
type File struct {
	Metadata map[string]string
	Tensors  map[string]*Tensor
}

// A Tensor is an entry of the header, and the bytes that it describes.
type Tensor struct {
	Dtype   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`

	Name string `json:"-"`
	Data []byte `json:"-"`
}

// Type returns the type of the elements. Only if that is known has the size of
// Data been checked against the shape.
func (t *Tensor) Type() number.Type { return types[t.Dtype] }

// Sniff reports whether a file that opens with these bytes is safetensors. No
// text, in any encoding, has so many zero bytes in a row.
func Sniff(start []byte) bool {
	return len(start) > sizeBytes && start[sizeBytes] == '{' && string(start[4:sizeBytes]) == "\x00\x00\x00\x00"
}

// Parse checks the layout of a whole file. It does not touch the tensors.
func Parse(file []byte) (*File, error) {
	if len(file) < sizeBytes {
		return nil, errors.New("the file is cut short within its header")
	}
	size, rest := binary.LittleEndian.Uint64(file), file[sizeBytes:]
	if size > MaxHeader {
		return nil, fmt.Errorf("a safetensors header of %d bytes is over the limit of %d", size, MaxHeader)
	}
	if size > uint64(len(rest)) {
		return nil, fmt.Errorf("the file is cut short within its header of %d bytes", size)
	}
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(rest[:size], &entries); err != nil {
		return nil, fmt.Errorf("the safetensors header is damaged: %w", err)
	}

	f := &File{Tensors: make(map[string]*Tensor, len(entries))}
	for name, entry := range entries {
		var err error
		if name == metadataKey {
			err = json.Unmarshal(entry, &f.Metadata)
		} else {
			f.Tensors[name] = &Tensor{Name: name}
			if err = json.Unmarshal(entry, f.Tensors[name]); err == nil && len(f.Tensors[name].Offsets) != 2 {
				err = errors.New("it has no pair of data_offsets")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("the safetensors header is damaged at %.100q: %w", name, err)
		}
	}
	return f, f.place(rest[size:])
}

// place gives each tensor its bytes, which must tile the data exactly.
func (f *File) place(data []byte) error {
	at := int64(0)
	for _, t := range slices.SortedFunc(maps.Values(f.Tensors), func(a, b *Tensor) int {
		return cmp.Or(slices.Compare(a.Offsets, b.Offsets), cmp.Compare(a.Name, b.Name))
	}) {
		begin, end := t.Offsets[0], t.Offsets[1]
		switch {
		case begin != at || end < begin:
			return fmt.Errorf("the file is damaged: tensor %.100q lies at bytes %d to %d, and should start at %d", t.Name, begin, end, at)
		case end > int64(len(data)):
			return fmt.Errorf("the file is cut short within tensor %.100q", t.Name)
		case t.Type().Known() && t.size() != end-begin:
			return fmt.Errorf("the file is damaged: tensor %.100q has %d bytes, which are not %s of shape %v", t.Name, end-begin, t.Dtype, t.Shape)
		}
		t.Data, at = data[begin:end], end
	}
	if at != int64(len(data)) {
		return fmt.Errorf("the file is damaged: %d bytes follow its last tensor", int64(len(data))-at)
	}
	return nil
}

// size returns the bytes that the shape calls for, or -1 if it is impossible.
func (t *Tensor) size() int64 {
	size := t.Type().Size
	for _, side := range t.Shape {
		if side < 0 || side > 0 && size > math.MaxInt/side {
			return -1
		}
		size *= side
	}
	return int64(size)
}
