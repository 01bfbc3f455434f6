// Package memory says how much host memory a rank may use, and holds its process to that.
//
// Each rank finds its [Limits], from which rank 0 works out a [Budget] for every rank. The
// planner fits stages to those, and a [Gate] keeps the reading of layers within one. Go can't
// recover from a failed allocation, so whatever may be large is checked before it is made.
package memory
