package mpi

// CollectivesStarted counts the communicator's collectives that have gone too far to be refused.
func CollectivesStarted(c *Comm) uint64 { return c.log.Started() }
