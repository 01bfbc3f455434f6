// Package doctor finds out what each rank of a job sees, tries the channel
// between them, and says in plain words what is wrong with the launch.
package doctor

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/ranks/devices"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/mpi"
)

// A Rank is what one rank sees.
type Rank struct {
	devices.Inventory
	// Build is the version and a digest of the program's file.
	Build    string
	Launcher string // empty if there is none
	MPI      mpi.Library
	NoMPI    string // why MPI is empty
	// Workarounds names those in force.
	Workarounds []string
	// Available counts the CPUs that the job may use on the rank's host.
	Available int
	Kernel    string
	// Transport says what joins the rank to the others.
	Transport string
	// Tasks is Slurm's count for the job, or empty outside one.
	Tasks string
}

// Look returns what this process sees.
func Look(version string) (Rank, error) {
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return Rank{}, err
	}
	r := Rank{
		Build:    fmt.Sprintf("%s (%.4x)", version, sha256.Sum256(program)),
		Launcher: libmpi.Launcher(), Inventory: devices.Inventory{Placement: topology.OwnPlacement()}, Available: topology.AvailableCPUs(),
		Kernel: cpu.Kernels()[0], Tasks: os.Getenv("SLURM_NTASKS"),
	}
	if r.MPI, err = mpi.Load(); err != nil {
		r.NoMPI = err.Error()
	}
	for _, w := range libmpi.InForce() {
		r.Workarounds = append(r.Workarounds, w.Name)
	}
	if r.GPUs, err = gpu.Devices(); err != nil && gpu.Built {
		r.NoGPU = err.Error()
	}
	return r, nil
}

// A Report is the state of a job.
type Report struct {
	Ranks []Rank
	// Hop is the time for a short message to reach the next rank, and AllReduce
	// that to sum a mebibyte. Each is the best of a few rounds.
	Hop, AllReduce time.Duration
}

const (
	rounds = 10
	// patience is ample for a crowded node, and still ends a job whose hosts
	// can't reach each other with the names of the ranks that are missing.
	patience = 30 * time.Second
)

// Examine gathers what all ranks see, and checks that messages and sums arrive
// intact. The times are right on rank 0.
func Examine(ctx context.Context, group *collectives.Group, mine Rank) (report Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	mine.Transport = group.Transport()
	if report.Ranks, err = collectives.AllGatherValues(ctx, group.Key("doctor"), mine); err != nil {
		return report, err
	}
	var laps, sums [rounds]time.Duration
	for i := range rounds {
		if laps[i], err = ring(ctx, group); err != nil {
			return report, fmt.Errorf("passing a message round the ranks: %w", err)
		}
		if sums[i], err = allReduce(ctx, group); err != nil {
			return report, fmt.Errorf("summing across the ranks: %w", err)
		}
	}
	report.Hop, report.AllReduce = slices.Min(laps[:])/time.Duration(group.Size()), slices.Min(sums[:])
	return report, nil
}

// ring passes a token once round the ranks, each of which counts it up.
func ring(ctx context.Context, group *collectives.Group) (time.Duration, error) {
	key, rank, size := group.Key("doctor ring"), group.Rank(), group.Size()
	began := time.Now()
	if rank == 0 {
		if err := collectives.Send(ctx, key, 1%size, []int{1}); err != nil {
			return 0, err
		}
	}
	before := (rank + size - 1) % size
	token, _, err := collectives.Recv[int](ctx, key, before)
	if err != nil {
		return 0, err
	}
	if !slices.Equal(token, []int{before + 1}) {
		return 0, fmt.Errorf("rank %d sent %d, but %v arrived", before, before+1, token)
	}
	if rank != 0 {
		err = collectives.Send(ctx, key, (rank+1)%size, []int{rank + 1})
	}
	return time.Since(began), err
}

func allReduce(ctx context.Context, group *collectives.Group) (time.Duration, error) {
	key, size := group.Key("doctor sum"), group.Size()
	values := make([]int, 1<<20/8)
	for i := range values {
		values[i] = i + group.Rank()
	}
	if err := collectives.Barrier(ctx, key); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := collectives.AllReduce(ctx, key, values, collectives.Sum); err != nil {
		return 0, err
	}
	took := time.Since(began)
	for i, sum := range values {
		if want := i*size + size*(size-1)/2; sum != want {
			return 0, fmt.Errorf("element %d is %d, not %d", i, sum, want)
		}
	}
	return took, nil
}
