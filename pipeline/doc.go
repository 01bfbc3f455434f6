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
// A stage is the layers of one rank. A copy is a set of stages that together hold the whole
// network, and ranks beyond one copy form further ones. A row is live until it becomes all
// zero and is dropped. A job is the rows that a stage gives to its device at once.
//
// All ranks set up in the same steps:
//
//  1. They check that their networks and options agree.
//  2. Each gets a budget of memory, and one device of each kind on each host is timed.
//  3. Each reads an equal share of the layers.
//  4. A sample of the inputs passes through those, to show how many rows reach each layer.
//     Rank 0 then cuts the layers into stages, so that each fits in its rank's memory and
//     the slowest is as fast as it can be.
//  5. Each rank frees the layers that it doesn't need, and loads the rest of its stage.
package pipeline
