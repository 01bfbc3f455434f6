package mpi

// How the ranks of a job meet under Main.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A greeting is what each rank tells the others.
type greeting struct {
	topology.Record
	limits    limits
	agreedOff libmpi.AgreedOff
	warns     bool
}

// The ranks have just left MPI_Init together, so one that is late is most likely not coming.
const warnOfAbsenceAfter, giveUpAfter = 5 * time.Second, time.Minute

const absence = "every rank to enter mpi.Main. If some are C, Fortran or Python programs, or call mpi.Init, they never will: " +
	"in such a job, start MPI with mpi.Init"

// greet learns where every rank runs, and returns the longest limits that any wants.
func (s *session) greet() (longest limits, err error) {
	if longest, err = ownLimits(); err != nil {
		return longest, err
	}
	all := make([]greeting, s.world.size)
	r, err := Iallgather(s.world, []greeting{{topology.OwnRecord(), longest, libmpi.OwnAgreedOff(), libmpi.CacheWarning() != ""}}, all)
	if err == nil {
		err = s.awaitGreetings(r)
	}
	if err != nil {
		return longest, err
	}
	if slices.IndexFunc(all, func(g greeting) bool { return g.warns }) == s.world.rank {
		warn(libmpi.CacheWarning()) // once for the job
	}
	records := make([]topology.Record, len(all))
	for rank, g := range all {
		if err := all[0].agreedOff.Compare(rank, g.agreedOff); err != nil {
			return longest, err
		}
		records[rank] = g.Record
		longest = limits{max(longest.cleanup, g.limits.cleanup), max(longest.deadlock, g.limits.deadlock)}
	}
	job := topology.NewJob(records)
	topology.World.Store(job)
	if s.oversubscribed = job.Oversubscribed; !s.oversubscribed {
		libmpi.EnableBusyPoll()
	}
	return longest, libmpi.Gathered(s.process, job.Hosts.Several())
}

func (s *session) awaitGreetings(r *Request) error {
	// Rank 0 may be the absent one, so several speak, but not thousands.
	if rank, size := s.world.rank, s.world.size; rank%max(size/8, 1) == 0 || rank == size-1 {
		defer time.AfterFunc(warnOfAbsenceAfter, func() {
			complain(fmt.Sprintf("rank %d: has waited %v for %s", rank, warnOfAbsenceAfter, absence))
		}).Stop()
	}
	ctx, cancel := context.WithTimeout(context.Background(), giveUpAfter)
	defer cancel()
	switch _, err := r.Wait(ctx); {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("rank %d: gave up after waiting %v for %s", s.world.rank, giveUpAfter, absence)
	case err != nil:
		return fmt.Errorf("rank %d: %w, while waiting for %s", s.world.rank, err, absence)
	}
	return nil
}

// limits are the times that the user may set.
type limits struct{ cleanup, deadlock time.Duration }

func ownLimits() (own limits, err error) {
	if own.cleanup, err = timeIn("MILLRACE_CLEANUP_TIME", answerTime); err != nil {
		return own, err
	}
	if own.deadlock, err = timeIn(checker.DeadlockVariable, 10*time.Minute); own.deadlock == 0 {
		own.deadlock = checker.ForEver
	}
	return own, err
}

func timeIn(variable string, byDefault time.Duration) (time.Duration, error) {
	setting := os.Getenv(variable)
	if setting == "" {
		return byDefault, nil
	}
	limit, err := time.ParseDuration(setting)
	if err != nil || limit < 0 || limit > 24*time.Hour {
		return 0, fmt.Errorf("%s is %q, but must be a time of up to 24h with its unit, such as 30s or 2m", variable, setting)
	}
	return limit, nil
}
