// Package millrace runs a sparse neural network as a pipeline, in which each
// rank owns one stage on one GPU or CPU.
//
// [Open] picks the devices and starts the pipeline, which then takes inputs for
// as long as the program runs. Its ranks are goroutines in this process, or the
// ranks of an MPI job: there rank 0 calls Open, and the others call [Serve].
//
// Package sparse defines networks and inputs, sparse/files reads them, and
// sparse/generate makes them. Packages mpi and collectives stand on their own.
package millrace
