package onnx

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/millrace-hpc/millrace/internal/fileio/number"
)

// These are some values of TensorProto.DataType.
const (
	floatElement  = 1
	uint8Element  = 2
	int64Element  = 7
	stringElement = 8
	boolElement   = 9
)

// elementTypes is indexed by TensorProto.DataType.
var elementTypes = map[int]number.Type{
	1: {Kind: number.Float, Size: 4}, 10: {Kind: number.Float, Size: 2}, 11: {Kind: number.Float, Size: 8}, 16: {Kind: number.Brain, Size: 2},
	2: {Kind: number.Uint, Size: 1}, 4: {Kind: number.Uint, Size: 2}, 12: {Kind: number.Uint, Size: 4}, 13: {Kind: number.Uint, Size: 8},
	3: {Kind: number.Int, Size: 1}, 5: {Kind: number.Int, Size: 2}, 6: {Kind: number.Int, Size: 4}, 7: {Kind: number.Int, Size: 8},
	9: {Kind: number.Bool, Size: 1},
}

func isFloat(element int) bool {
	return elementTypes[element].Kind == number.Float || elementTypes[element].Kind == number.Brain
}

// A tensor is a TensorProto, with its elements as raw_data has them.
type tensor struct {
	name     string
	element  int
	shape    []int
	data     []byte
	texts    []string
	external map[string]string // nil unless the data is in another file

	// A sparse tensor has these in place of data.
	values, indices *tensor
}

func (d *decoder) tensor(message []byte) *tensor {
	t := new(tensor)
	var varints []byte
	entries, external := map[string]string{}, false
	for f := range d.fields(message) {
		switch f.number {
		case 1: // dims
			for side := range d.integers(f.bytes) {
				d.count()
				t.shape = append(t.shape, int(side))
			}
		case 2: // data_type
			t.element = int(f.value)
		case 4, 9, 10: // float_data, raw_data, double_data
			if t.data == nil {
				t.data = slices.Clip(f.bytes)
			} else {
				t.data = append(t.data, f.bytes...)
			}
		case 5, 7, 11: // int32_data, int64_data, uint64_data
			varints = append(varints, f.bytes...)
		case 6: // string_data
			d.count()
			t.texts = append(t.texts, string(f.bytes))
		case 8: // name
			t.name = string(f.bytes)
		case 13: // external_data
			if keys, values := d.within(f.bytes, 1), d.within(f.bytes, 2); len(keys) == 1 && len(values) == 1 {
				entries[string(keys[0].bytes)] = string(values[0].bytes)
			}
		case 14: // data_location
			external = f.value == 1
		}
	}
	for x := range d.integers(varints) { // which hold the bits of a float16
		t.data = append(t.data, binary.LittleEndian.AppendUint64(nil, uint64(x))[:elementTypes[t.element].Size]...)
	}
	if external {
		t.external = entries
	}
	d.tensors = append(d.tensors, t)
	return t
}

// Locations returns the files that hold the model's external data, as it names them.
func (m *Model) Locations() []string {
	var locations []string
	for _, t := range m.tensors {
		if t.external != nil {
			locations = append(locations, t.external["location"])
		}
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

// count returns the number of elements in a shape, or -1 if it is impossible.
func count(shape []int) int {
	n := 1
	for _, side := range shape {
		if side < 0 || side > 0 && n > math.MaxInt/16/side {
			return -1
		}
		n *= side
	}
	return n
}

// constant checks the tensor's size. external has the contents of each location.
func (t *tensor) constant(external map[string][]byte) (*constant, error) {
	c := &constant{name: t.name, texts: t.texts}
	element, length, data := elementTypes[t.element], count(t.shape), t.data
	switch {
	case length < 0 || len(t.shape) > maxRank:
		return nil, fmt.Errorf("tensor %.100q has a shape that is damaged or far beyond the limits", t.name)
	case t.values != nil:
		return t.sparse(external)
	case t.element == stringElement:
		return c, nil
	case !element.Known():
		return nil, fmt.Errorf("tensor %.100q has data type %d, which cannot be read", t.name, t.element)
	}
	size := length * element.Size
	if t.external != nil {
		file := external[t.external["location"]]
		offset, ok := t.externalNumber("offset", 0)
		stated, statedOK := t.externalNumber("length", size)
		if !ok || !statedOK || offset > len(file) || stated > len(file)-offset {
			return nil, fmt.Errorf("%.100q is damaged or cut short within tensor %.100q", t.external["location"], t.name)
		}
		data = file[offset : offset+stated]
	}
	if len(data) != size {
		return nil, fmt.Errorf("tensor %.100q has %d bytes, where its shape %v calls for %d", t.name, len(data), t.shape, size)
	}
	c.read = func(dst []float64, first int) { element.Decode(dst, data[first*element.Size:]) }
	if element == number.Float32 {
		c.float32s = data
	}
	return c, nil
}

func (t *tensor) externalNumber(key string, otherwise int) (int, bool) {
	text, given := t.external[key]
	if !given {
		return otherwise, true
	}
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= 0
}
