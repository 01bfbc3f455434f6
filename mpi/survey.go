package mpi

import (
	"os"

	"golang.org/x/sys/unix"
)

// crowded says that some host has more ranks than cores for them. MPI's blocking
// collectives then spin away the time that a peer needs, so each is made as the
// nonblocking form and a wait that yields. The two forms do not match each
// other, so all ranks must agree on this.
var crowded bool

// severalHosts says that the ranks do not all have one host name.
var severalHosts bool

// survey sets crowded and severalHosts.
func survey(world *Comm) error {
	type seat struct {
		host   [64]byte
		kernel [36]byte // the boot id, which containers on one host share
		cores  unix.CPUSet
	}
	var mine seat
	host, _ := os.Hostname() // without names, the ranks count as one host
	copy(mine.host[:], host)
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	copy(mine.kernel[:], id)
	if err != nil || unix.SchedGetaffinity(0, &mine.cores) != nil {
		mine.cores.Fill() // not known, so not crowded
	}
	seats := make([]seat, world.size)
	if err := await(Iallgather(world, []seat{mine}, seats)); err != nil {
		return err
	}

	ranks, cores := map[[36]byte]int{}, map[[36]byte]unix.CPUSet{}
	for _, s := range seats {
		for i, word := range cores[s.kernel] {
			s.cores[i] |= word
		}
		cores[s.kernel] = s.cores
		ranks[s.kernel]++
		severalHosts = severalHosts || s.host != mine.host
	}
	for kernel, set := range cores {
		crowded = crowded || ranks[kernel] > set.Count()
	}
	return nil
}
