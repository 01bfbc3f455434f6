package checker

import (
	"fmt"
	"go/token"
	"hash/fnv"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A Call is a collective, with the arguments on which its ranks must agree.
type Call struct {
	Count, Root int // elements for each rank, or Uneven; the root counts only if Rooted

	Rooted, Nonblocking bool
	// Partial says that it may end on some ranks before all have joined.
	Partial bool
	// Closing says that it is a Close or a Free, which gives way to an error.
	Closing bool

	Kind    string       // the same for all the functions that may match each other
	Args    string       // any others, such as the operation
	Element reflect.Type // nil if it has none
}

// Uneven is the Count of a call whose ranks may have different ones.
const Uneven = -1

// repeats is a quicker ==, which compares memory. It may miss an equal call, whose strings lie elsewhere.
func (c *Call) repeats(other *Call) bool {
	type memory [unsafe.Sizeof(Call{})]byte
	return *(*memory)(unsafe.Pointer(c)) == *(*memory)(unsafe.Pointer(other))
}

// signature is the same for two calls that match, in any process.
func (c *Call) signature() uint64 {
	h := mix(hashText(c.Kind), hashText(c.Args))
	if c.Nonblocking {
		h = mix(h, 0)
	}
	if c.Rooted {
		h = mix(h, uint64(c.Root)+1)
	}
	if c.Element != nil && c.Count != 0 {
		h = mix(h, numbersHash(c.Element))
	}
	if c.Element != nil && c.Count > 0 {
		h = mix(h, uint64(c.Count)*uint64(c.Element.Size()))
	}
	return h
}

// mix adds a number to a hash.
func mix(hash, n uint64) uint64 {
	hash = (hash*0xbf58476d1ce4e5b9 ^ n) * 0x9e3779b97f4a7c15
	return hash ^ hash>>29
}

func hashText(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}

var numbersHashes sync.Map // reflect.Type to uint64

func numbersHash(t reflect.Type) uint64 {
	known, ok := numbersHashes.Load(t)
	if !ok {
		known = hashText(numbersIn(t))
		numbersHashes.Store(t, known)
	}
	return known.(uint64)
}

// numbersIn lists the kinds of number in a type. As in MPI's type signatures, names
// and grouping make no difference: three float64 match one [3]float64.
func numbersIn(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Array:
		return numbersIn(t.Elem())
	case reflect.Struct:
		var kinds []string
		for field := range t.Fields() {
			if field.Name != "_" && field.Type.Size() > 0 {
				kinds = append(kinds, numbersIn(field.Type))
			}
		}
		return strings.Join(slices.Compact(kinds), " ")
	case reflect.Int:
		return "int64"
	case reflect.Uint, reflect.Uintptr:
		return "uint64"
	default:
		return t.Kind().String()
	}
}

// describe returns a text such as "mpi.Reduce(4 float64, Sum, root 0) at solver/main.go:12".
func (c *Call) describe(at stacks.Place) string {
	var args []string
	switch t := c.Element; {
	case t == nil, strings.HasPrefix(t.String(), "mpi.") && !token.IsExported(t.Name()): // the program has never heard of that type
	case c.Count == Uneven:
		args = append(args, t.String())
	default:
		args = append(args, fmt.Sprint(c.Count, " ", t))
	}
	if c.Args != "" {
		args = append(args, c.Args)
	}
	if c.Rooted {
		args = append(args, fmt.Sprint("root ", c.Root))
	}
	if args != nil {
		at.Call += "(" + strings.Join(args, ", ") + ")"
	}
	return at.String()
}
