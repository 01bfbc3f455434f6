// Package sparse holds the data that a pipeline works on: layers, networks,
// batches of input rows and the outputs that they become. [Reference] is the
// plain definition of inference, against which every kernel is tested.
//
// The plainest layer computes
//
//	Y = min(max(Y·W + bias, 0), cap)
//
// with one input a row of Y, and W shaped [in, out]. All indices are 0-based.
// A [Layer] may also have another activation, a LayerNorm, a BatchNorm or a softmax,
// and a run of layers may form a residual block.
//
// Package files reads and writes these types, and package generate makes them.
package sparse
