// Package cpu computes a stage of a pipeline on AVX-512, AVX2 or portable Go.
// The two assembly kernels give the same bits as each other and as package gpu.
//
// Rows are computed in tiles. A tile holds 128 bytes for each neuron, which is
// one activation of each of 32 rows in float32 or 16 in float64; a row's place
// in those bytes is its lane. A vector therefore spans rows, every weight is a
// broadcast, and sparsity costs no shuffles.
//
// A product is cut into panels, each a few output neurons whose sums stay in
// registers. In a block panel the neurons share their sources, so one load
// feeds eight multiply-adds. In a gather panel each has sources of its own.
// Where those are many, they are taken a strip at a time, which fits in L1.
//
// Sparse rows skip all that. The row kernel takes one at a time, with a vector that spans
// neurons, and adds the edges of its non-zeros from a copy of the weights that is listed by
// source. Each tile takes whichever method is the faster for its rows.
//
// Where the wiring allows, a product writes each neuron over a source that is no longer needed.
// A tile's neurons are then out of order, and its placement says where they are.
//
// Every other operation of package program is one or more further passes over the
// tile, with the formulas of package arith. Those that follow indices go a lane at a time.
//
// A thread takes one tile through all of its layers while the tile is in cache.
// When rows die, the tile waits at that layer for the next one, and their live
// rows go on together. A thread that has no tile left computes parts of the
// others' layers.
package cpu
