package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/doctor"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

func newDoctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show what each rank sees, and what is wrong with the launch",
		Long: `Show each rank's host, MPI, cores, kernel and GPU, try a ring and an allreduce,
and say what is wrong and how to mend it. Start it just as you start a run.

It fails on an error, and not on a warning.`,
		Example: "  mpirun -n 4 millrace doctor\n  srun --mpi=pmix millrace doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run := func(ctx context.Context, group *collectives.Group) error { return examine(ctx, cmd, group) }
			if _, err := mpi.Load(); err != nil && !mpi.Launched() {
				return collectives.Run(cmd.Context(), 1, run) // the report says why there is no MPI
			}
			mpi.Main(func(ctx context.Context, world *mpi.Comm) error { return onChannel(ctx, world, run) })
			return nil
		},
	}
}

func examine(ctx context.Context, cmd *cobra.Command, group *collectives.Group) error {
	mine, err := doctor.Look(buildVersion())
	if err != nil {
		return err
	}
	report, err := doctor.Examine(ctx, group, mine)
	if err != nil || !printsReport(group) {
		return err
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	if slices.ContainsFunc(report.Findings(), func(f doctor.Finding) bool { return f.Fatal }) {
		return errors.New("these ranks should not run together")
	}
	return nil
}
