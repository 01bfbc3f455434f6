// Package zerotest checks that no nil or zero argument makes a package's
// exported functions and methods panic or hang. A package's zero_test.go is:
//
//	func TestZeroValues(t *testing.T) {
//		zerotest.Sweep{
//			Funcs: []any{Open[float32], Kernels},
//			Good: func(t *testing.T) []any {
//				return []any{t.Context(), Options{Threads: 2}, openPipeline(t), 1, zerotest.Named("neurons", 1024)}
//			},
//		}.Run(t)
//	}
//
// Each function is called with good arguments but for one, which is zeroed, and
// once with all of them zeroed. A receiver counts as an argument. These are the
// zeroed forms of an argument:
//
//   - the zero value of its type;
//   - for a pointer to a struct, a pointer to the zero struct;
//   - for a struct, the good value with one exported field zeroed;
//   - for a slice of pointers, functions or the like, a slice of one nil;
//   - for an interface, the zeroed forms of the good value's own type, if that
//     is an exported type of this module.
//
// An iterator among the results is run to its end, and an [io.Closer] is closed.
//
// The sweep reads the package's source, and fails if it was not given every
// exported function, and a value of every exported type that has methods.
package zerotest
