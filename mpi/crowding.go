package mpi

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// crowded says that some host has more ranks than cores for them. MPI's blocking
// collectives then spin away the time that a peer needs, so each is made as the
// nonblocking form and a wait that yields. The two forms do not match each
// other, so all ranks must agree on this.
var crowded bool

func ranksOutnumberCores(world *Comm) (bool, error) {
	type seat struct {
		kernel [36]byte // the boot id, which containers on one host share
		cores  unix.CPUSet
	}
	var mine seat
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	copy(mine.kernel[:], id)
	if err != nil || unix.SchedGetaffinity(0, &mine.cores) != nil {
		mine.cores.Fill() // not known, so not crowded
	}
	seats := make([]seat, world.size)
	request, err := Iallgather(world, []seat{mine}, seats)
	if err != nil {
		return false, err
	}
	if _, err := request.Wait(context.Background()); err != nil {
		return false, err
	}

	ranks, cores := map[[36]byte]int{}, map[[36]byte]unix.CPUSet{}
	for _, s := range seats {
		for i, word := range cores[s.kernel] {
			s.cores[i] |= word
		}
		cores[s.kernel] = s.cores
		ranks[s.kernel]++
	}
	for kernel, set := range cores {
		if ranks[kernel] > set.Count() {
			return true, nil
		}
	}
	return false, nil
}
