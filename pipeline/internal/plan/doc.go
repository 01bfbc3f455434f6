// Package plan decides how a pipeline runs: which layers each rank holds, how many
// rows make a batch, and how many batches are in flight.
//
// [Make] is a pure function of what package pipeline has measured. It reads no
// clock, device or file, and does not communicate.
//
// # Terms
//
// A stage is the consecutive layers that one rank computes, and a cut is the boundary
// between two stages. A handover passes a batch across a cut. With more ranks than
// stages, the ranks form several copies of the pipeline, which divide the inputs.
// A row is live until all its activations are zero and it is dropped. A tile is the
// rows that a device computes side by side, and a job is one run of a device on one
// batch, or on several that were merged. The sample is a few of the inputs, which are
// run before planning to show how many rows stay live after each layer.
//
// # Method
//
// The time model (cost.go) predicts each layer's time from its edges, the device's
// rates at a like shape (rates.go) and the fraction of the rows that reach it. Every
// rate, and each handover's cost, is measured. What a CPU saves by skipping zeros is estimated,
// from how many the sample has. The cuts make the slowest stage as
// fast as it can be (partition.go). The batch size weighs the cost of each handover
// against the time to fill the pipeline (batchsize.go).
//
// The memory model (memory.go) bounds the host memory that a rank needs. The cuts keep
// each rank within its budget. If no cuts can, the plan lowers the batch size, the
// threads and the batches in flight, and if that fails too, refuse.go says what would
// help. Memory that is left over goes to the copies of weights with which a CPU skips zeros.
//
// Plans are compared by their predicted times (forecast.go), which is also how
// the number of stages is chosen or advised (stages.go).
package plan
