// Package pipeline cuts a network into stages, gives one to each rank, and
// streams batches of rows through them. Most programs use it through package
// millrace, which also picks the devices.
//
// Rank 0 calls [Open], feeds the pipeline and receives its results, unless [Local]
// lets the copies of the pipeline read and write their own. Every other
// rank calls [Serve]. It promises:
//
//   - Results come in input order, with the same bits whatever the ranks, cuts,
//     threads and batch size.
//   - A bounded number of batches is in flight, so memory does not grow with
//     the number of inputs.
//   - A failure on any rank fails the group, and so reaches all its ranks. A panic
//     on one of the pipeline's goroutines is such a failure, and carries its stack.
//   - Layers and inputs are checked before a device sees them. Bad inputs fail
//     only the call that gave them.
//
// Setting up takes four steps. One device of each kind on each host is timed, and
// each rank reads an even share of the layers. A sample of the inputs passes through
// them, to show how many rows reach each layer. The layers are cut so that every stage
// fits in its rank's memory and the slowest is as fast as it can be, which package
// internal/plan works out. Each rank then frees what it doesn't need, and loads the rest.
package pipeline
