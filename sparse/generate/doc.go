// Package generate makes networks and inputs: those of the Sparse DNN Graph
// Challenge, and random ones.
//
// Layers and rows are made when they are asked for, so a network may be far
// larger than memory. The same arguments always give the same bits, however
// the layers or rows are divided into ranges.
package generate
