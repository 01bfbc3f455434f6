// Package text reads and writes matrices as text: triplets of row, column and
// value, and Matrix Market (math.nist.gov/MatrixMarket/formats.html).
//
// A file is cut into blocks of whole lines, which are parsed in parallel while
// the next are read or decompressed. Clean lines take a fast path. Any other
// line takes the general one, which alone decides what is an error.
package text
