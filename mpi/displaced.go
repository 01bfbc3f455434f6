package mpi

// The "v" collectives with displacements. Rank r's share of a buffer has counts[r]
// elements and starts at displs[r]. Shares that are received must not overlap, and
// what lies between them is left as it was.

// GathervAt is [Gatherv] with rank r's share at recv[displs[r]]. Only the root needs displs.
func GathervAt[T any](c *Comm, send, recv []T, counts, displs []int, root int) error {
	return new(plan).gatherv("GathervAt", c, bufferOf(send), bufferOf(recv), placed(counts, displs), root).run()
}

// IgathervAt starts a [GathervAt].
func IgathervAt[T any](c *Comm, send, recv []T, counts, displs []int, root int) (*Request, error) {
	return new(plan).gatherv("IgathervAt", c, bufferOf(send), bufferOf(recv), placed(counts, displs), root).start()
}

// ScattervAt is [Scatterv] with rank r's share at send[displs[r]]. Only the root needs displs.
func ScattervAt[T any](c *Comm, send []T, counts, displs []int, recv []T, root int) error {
	return new(plan).scatterv("ScattervAt", c, bufferOf(send), placed(counts, displs), bufferOf(recv), root).run()
}

// IscattervAt starts a [ScattervAt].
func IscattervAt[T any](c *Comm, send []T, counts, displs []int, recv []T, root int) (*Request, error) {
	return new(plan).scatterv("IscattervAt", c, bufferOf(send), placed(counts, displs), bufferOf(recv), root).start()
}

// AllgathervAt is [Allgatherv] with rank r's share at recv[displs[r]].
func AllgathervAt[T any](c *Comm, send, recv []T, counts, displs []int) error {
	return new(plan).allgatherv("AllgathervAt", c, bufferOf(send), bufferOf(recv), placed(counts, displs)).run()
}

// IallgathervAt starts an [AllgathervAt].
func IallgathervAt[T any](c *Comm, send, recv []T, counts, displs []int) (*Request, error) {
	return new(plan).allgatherv("IallgathervAt", c, bufferOf(send), bufferOf(recv), placed(counts, displs)).start()
}

// AlltoallvAt is [Alltoallv] with rank r's shares at send[sendDispls[r]] and recv[recvDispls[r]].
func AlltoallvAt[T any](c *Comm, send []T, sendCounts, sendDispls []int, recv []T, recvCounts, recvDispls []int) error {
	return new(plan).alltoallv("AlltoallvAt", c, bufferOf(send), placed(sendCounts, sendDispls), bufferOf(recv), placed(recvCounts, recvDispls)).run()
}

// IalltoallvAt starts an [AlltoallvAt].
func IalltoallvAt[T any](c *Comm, send []T, sendCounts, sendDispls []int, recv []T, recvCounts, recvDispls []int) (*Request, error) {
	return new(plan).alltoallv("IalltoallvAt", c, bufferOf(send), placed(sendCounts, sendDispls), bufferOf(recv), placed(recvCounts, recvDispls)).start()
}
