package onnx

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// maxItems limits the nodes, tensors, attributes, names and dimensions of a model, all together.
	maxItems = 1 << 20
	maxRank  = 8
)

// A Model is the part of a ModelProto that is read. It shares the file's memory.
type Model struct {
	opset           int // of the default domain
	nodes           []*node
	initializers    []*tensor
	inputs, outputs []*port
	tensors         []*tensor // the initializers, and those in attributes
	size            int
}

type node struct {
	number           int // from 1
	name, op, domain string
	inputs, outputs  []string
	attributes       map[string]*attribute
}

// An attribute has a scalar as a list of one.
type attribute struct {
	numbers []float64
	texts   []string
	tensor  *tensor
	integer bool
}

// A port is an input or output of the graph. A side that is not fixed is 0.
type port struct {
	name    string
	element int
	shape   []int
}

// A field is one field of a message: a number, or else bytes.
type field struct {
	number protowire.Number
	kind   protowire.Type
	value  uint64
	bytes  []byte
}

// A decoder keeps its first error, after which messages have no fields.
type decoder struct {
	*Model
	items int
	err   error
}

var errDamaged = errors.New("the ONNX file is damaged or cut short")

func (d *decoder) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 && d.err == nil {
			number, kind, tagSize := protowire.ConsumeTag(message)
			size := protowire.ConsumeFieldValue(number, kind, message[max(tagSize, 0):])
			if tagSize < 0 || size < 0 {
				d.err = errDamaged
				return
			}
			f := field{number: number, kind: kind, bytes: message[tagSize : tagSize+size]}
			switch kind {
			case protowire.VarintType:
				f.value, _ = protowire.ConsumeVarint(f.bytes)
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(f.bytes)
			default:
			}
			if message = message[tagSize+size:]; !yield(f) {
				return
			}
		}
	}
}

// count notes one more item, since each takes far more memory than it does of the file.
func (d *decoder) count() {
	if d.items++; d.items > maxItems && d.err == nil {
		d.err = fmt.Errorf("the model is over the limit of %d nodes, tensors, attributes and names", maxItems)
	}
}

// integers yields the varints of a repeated field, which may be packed or not.
func (d *decoder) integers(data []byte) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for len(data) > 0 && d.err == nil {
			x, size := protowire.ConsumeVarint(data)
			if size < 0 {
				d.err = errDamaged
				return
			}
			if data = data[size:]; !yield(int64(x)) {
				return
			}
		}
	}
}

// Decode reads a whole file. It does not touch the elements of large tensors.
func Decode(file []byte) (*Model, error) {
	d := &decoder{Model: &Model{size: len(file)}}
	for f := range d.fields(file) {
		switch f.number {
		case 7: // graph
			d.graph(f.bytes)
		case 8: // opset_import
			domain, version := "", 0
			for f := range d.fields(f.bytes) {
				switch f.number {
				case 1: // domain
					domain = string(f.bytes)
				case 2: // version
					version = int(f.value)
				}
			}
			if isStandard(domain) {
				d.opset = version
			}
		}
	}
	if d.err == nil && (len(d.outputs) == 0 || d.opset <= 0 && slices.ContainsFunc(d.nodes, func(n *node) bool { return isStandard(n.domain) })) {
		d.err = fmt.Errorf("%w: it has no outputs, or names no opset", errDamaged)
	}
	return d.Model, d.err
}

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func (d *decoder) graph(message []byte) {
	for f := range d.fields(message) {
		switch d.count(); f.number {
		case 1: // node
			d.nodes = append(d.nodes, d.node(f.bytes))
		case 5: // initializer
			d.initializers = append(d.initializers, d.tensor(f.bytes))
		case 11: // input
			d.inputs = append(d.inputs, d.port(f.bytes))
		case 12: // output
			d.outputs = append(d.outputs, d.port(f.bytes))
		case 15: // sparse_initializer
			d.initializers = append(d.initializers, d.sparseTensor(f.bytes))
		}
	}
}

func (d *decoder) node(message []byte) *node {
	n := &node{number: len(d.nodes) + 1}
	for f := range d.fields(message) {
		switch d.count(); f.number {
		case 1: // input
			n.inputs = append(n.inputs, string(f.bytes))
		case 2: // output
			n.outputs = append(n.outputs, string(f.bytes))
		case 3: // name
			n.name = string(f.bytes)
		case 4: // op_type
			n.op = string(f.bytes)
		case 5: // attribute
			if n.attributes == nil {
				n.attributes = map[string]*attribute{}
			}
			name, a := d.attribute(f.bytes)
			n.attributes[name] = a
		case 7: // domain
			n.domain = string(f.bytes)
		}
	}
	return n
}

func (d *decoder) attribute(message []byte) (name string, _ *attribute) {
	a, kind := new(attribute), uint64(0)
	for f := range d.fields(message) {
		switch f.number {
		case 1: // name
			name = string(f.bytes)
		case 2, 7: // f, floats
			for data := f.bytes; len(data) >= 4; data = data[4:] {
				a.numbers = append(a.numbers, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))))
			}
		case 3, 8: // i, ints
			for x := range d.integers(f.bytes) {
				a.numbers, a.integer = append(a.numbers, float64(x)), true
			}
		case 4, 9: // s, strings
			d.count()
			a.texts = append(a.texts, string(f.bytes))
		case 5: // t
			a.tensor = d.tensor(f.bytes)
		case 22: // sparse_tensor
			a.tensor = d.sparseTensor(f.bytes)
		case 20: // type
			kind = f.value
		}
	}
	const float, integer = 1, 2
	if (kind == float || kind == integer) && len(a.numbers) == 0 { // a writer may leave out a zero
		a.numbers, a.integer = []float64{0}, kind == integer
	}
	return name, a
}

// within returns the fields that are reached from a message through a path of field numbers.
func (d *decoder) within(message []byte, path ...protowire.Number) (found []field) {
	for f := range d.fields(message) {
		if f.number == path[0] && len(path) == 1 {
			d.count()
			found = append(found, f)
		} else if f.number == path[0] {
			found = append(found, d.within(f.bytes, path[1:]...)...)
		}
	}
	return found
}

func (d *decoder) port(message []byte) *port {
	const name, typeOf, tensorType, elemType, shape, dim, dimValue = 1, 2, 1, 1, 2, 1, 1
	p := new(port)
	for _, f := range d.within(message, name) {
		p.name = string(f.bytes)
	}
	for _, f := range d.within(message, typeOf, tensorType, elemType) {
		p.element = int(f.value)
	}
	for _, f := range d.within(message, typeOf, tensorType, shape, dim) {
		side := 0
		for _, f := range d.within(f.bytes, dimValue) {
			side = max(int(f.value), 0)
		}
		p.shape = append(p.shape, side)
	}
	return p
}
