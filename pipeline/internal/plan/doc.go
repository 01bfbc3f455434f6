// Package plan decides how a pipeline runs: which layers each rank holds, how many
// rows travel together, and how many batches are in flight.
//
// [Make] is a pure function of what package pipeline has measured. It reads no
// clock, device or file, and does not communicate.
//
// A model (cost.go) predicts each layer's time from its edges, the device's rates
// and the fraction of the rows that reach it. The layers are cut so that the slowest
// stage is as fast as it can be (partition.go). The batch size weighs the cost of
// each hand-over against the time to fill the pipeline (batchsize.go).
//
// A second model (memory.go) bounds what a rank holds. Cuts respect it, and a plan that
// doesn't fit gives up batch size and then threads. If even that fails, refuse.go says
// what would help. Plans are compared by their forecasts (forecast.go), which is also
// how the number of stages is chosen or advised (stages.go).
package plan
