package mpi

// The datatypes with which a C rank would describe Go's elements. Under Init they
// matter, because MPI leaves the padding of a struct out of a message.

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A datatype is an element of MPI's, and where its numbers begin and end, in bytes.
type datatype struct {
	libmpi.Element
	first, end int
}

// A description is a type, and whether MPI is told only where its numbers lie, and not their kinds.
type description struct {
	reflect.Type
	asBytes bool
}

var structTypes sync.Map // description to datatype

// datatypeInC returns the datatype that a C rank would give the buffer: that of
// its one kind of number, or else one from MPI_Type_create_struct.
func (b *buffer) datatypeInC(call string) (libmpi.Element, error) {
	if b.bad || b.element == nil {
		return libmpi.Element{}, nil
	}
	if kind := b.element.Kind(); element.IsScalar(kind) { // the usual case, made short
		return libmpi.Element{Type: *datatypes[kind].plain, Bytes: b.unit}, nil
	}
	d, err := datatypeOf(b.element, false)
	return d.Element, during(call, err)
}

// receivesPackedIf says whether MPICH sends this rank packed copies in a collective. Over
// UCX they come in fragments, and it reports a truncation if one ends within a number of a padded
// struct (pmodels/mpich#6796). None ends within a byte, so the struct is then described as bytes with gaps.
func (p *plan) receivesPackedIf(packed bool, recv *buffer) {
	if p.inC.Padding > 0 && packed && libmpi.Loaded().Family == libmpi.MPICHFamily {
		d, err := datatypeOf(recv.element, true)
		p.inC, p.err = d.Element, during(p.call, err)
	}
}

// datatypeOf returns the datatype of which a pointer-free type is a run. It is zero if the type holds no number.
func datatypeOf(t reflect.Type, asBytes bool) (datatype, error) {
	t = element.Innermost(t)
	if element.IsScalar(t.Kind()) {
		known := &datatypes[t.Kind()]
		if asBytes {
			known = &datatypes[reflect.Uint8]
		}
		return datatype{libmpi.Element{Type: *known.plain, Bytes: known.bytes}, 0, known.bytes}, nil
	}
	if known, ok := structTypes.Load(description{t, asBytes}); ok {
		return known.(datatype), nil
	}
	d, err := makeStructType(t, asBytes)
	if err == nil {
		structTypes.Store(description{t, asBytes}, d)
	}
	return d, err
}

// makeStructType takes a field named _ for padding, which is how cgo writes it.
func makeStructType(t reflect.Type, asBytes bool) (d datatype, err error) {
	var fields []libmpi.Field
	for field := range t.Fields() {
		offset, size := int(field.Offset), int(field.Type.Size())
		if field.Name == "_" || size == 0 {
			continue
		}
		part, err := datatypeOf(field.Type, asBytes)
		if err != nil {
			return datatype{}, err
		}
		if part.Type == 0 {
			continue
		}
		if len(fields) == 0 {
			d.first = offset + part.first
		}
		d.end = offset + size - part.Bytes + part.end
		fields = append(fields, libmpi.Field{Offset: offset, Count: size / part.Bytes, Of: part.Element})
	}
	if len(fields) == 0 {
		return d, nil
	}
	if of := fields[0].Of; of.Padding == 0 && bytesOf(fields, of) == int(t.Size()) {
		return datatype{of, 0, of.Bytes}, nil
	}
	d.Element, err = libmpi.Struct(fields, int(t.Size()))
	return d, err
}

// bytesOf returns the bytes in the fields of one datatype.
func bytesOf(fields []libmpi.Field, of libmpi.Element) (bytes int) {
	for _, f := range fields {
		if f.Of == of {
			bytes += f.Count * of.Bytes
		}
	}
	return bytes
}

// sparingPadding makes a reduction of padded elements work on copies. Go reads and
// writes whole structs, but MPI's own buffers may lack the padding at their two ends.
func sparingPadding(t reflect.Type, combine libmpi.Combine) libmpi.Combine {
	d, _ := datatypeOf(t, false) // the plan has made it
	return func(in, inout unsafe.Pointer, n int) {
		bytes := n * int(t.Size())
		if bytes == 0 {
			return
		}
		numbers := func(buffer unsafe.Pointer) []byte {
			return unsafe.Slice((*byte)(unsafe.Add(buffer, d.first)), bytes-d.Bytes+d.end-d.first)
		}
		words := make([]uint64, 2*((bytes+7)/8)) // aligned for any number
		from, to := unsafe.Pointer(&words[0]), unsafe.Pointer(&words[len(words)/2])
		copy(numbers(from), numbers(in))
		copy(numbers(to), numbers(inout))
		combine(from, to, n)
		copy(numbers(inout), numbers(to))
	}
}
