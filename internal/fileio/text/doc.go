// Package text reads matrices as text: triplets of row, column and value, dense
// tables, svmlight, and Matrix Market (math.nist.gov/MatrixMarket/formats.html).
// It also reads lists of labels, and writes triplets and Matrix Market.
//
// The first lines of a file decide its format and layout. It is then cut into
// blocks of whole lines, which are parsed in parallel while the next are read or
// decompressed. Clean triplets take a fast path. Any other line takes the
// general one, which alone decides what is an error.
package text
