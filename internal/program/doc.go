// Package program is the one form in which a network is run, planned, folded and
// identified. Method Lower of a sparse.Layer makes it, and nothing after that looks at
// a layer's fields.
//
// A network is a chain of blocks. A [Block] is a short list of operations over numbered
// buffers, each of which holds one vector for each row. Rows never mix. A block reads
// only what the block before it gave, so a network can be cut between any two.
//
// Most blocks are one layer. This one is a residual block of two, with a LayerNorm
// before the first product and a GELU after it:
//
//	normalize   buffer 0 → 1
//	product     buffer 1 → 2
//	map GELU    buffer 2 → 2
//	product     buffer 2 → 1
//	map Add     buffer 0 → 1    which adds what entered the block
//
// A model that branches in any other way has layers that are graphs. Such a layer lists
// its operations with their buffers, and is a block by itself.
//
// A rank reads one layer at a time, and its first may lie inside a block. So each [Layer]
// is lowered and loaded alone, and [Blocks] joins the layers when they are run.
//
// The types take a parameter W, which is the form of a product's weights. It begins as
// [*Matrix], and each device uses [Convert] to put a form of its own in that place.
package program
