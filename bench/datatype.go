package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// An element is what a benchmark's buffers hold.
type element interface {
	byte | int32 | float32 | float64
}

// The elements have OSU's names.
const (
	mpiChar   = "mpi_char"
	mpiInt    = "mpi_int"
	mpiFloat  = "mpi_float"
	mpiDouble = "mpi_double"

	everyType = "all"
)

// A datatype is an element, and the benchmarks on buffers of it.
type datatype struct {
	name       string
	bytes      int
	benchmarks []benchmark
}

var datatypes = []datatype{
	datatypeOf[byte](mpiChar), datatypeOf[int32](mpiInt), datatypeOf[float32](mpiFloat), datatypeOf[float64](mpiDouble),
}

func datatypeOf[T element](name string) datatype {
	return datatype{name, raw.Size[T](), benchmarksOf[T]()}
}

// chooseTypes returns the datatypes with which to run a benchmark, given a Config's Type.
func chooseTypes(b *benchmark, asked string) ([]datatype, error) {
	takes := b.types
	if takes == nil {
		takes = []string{mpiChar, mpiInt, mpiFloat, mpiDouble}
	}
	name := cmp.Or(strings.ToLower(asked), takes[0])
	chosen := slices.DeleteFunc(slices.Clone(datatypes), func(d datatype) bool {
		return !slices.Contains(takes, d.name) || name != d.name && name != everyType
	})
	switch {
	case len(chosen) == 0:
		return nil, fmt.Errorf("the type for %s must be %s or %s, not %q", b.name, strings.Join(takes, ", "), everyType, asked)
	case b.sizing == noData:
		return chosen[:1], nil
	}
	return chosen, nil
}
