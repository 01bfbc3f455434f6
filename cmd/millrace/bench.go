package main

import (
	"strings"

	"github.com/spf13/cobra"
)

func newBench() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench NAME",
		Short: "Run a microbenchmark",
		Example: `  mpirun -n 2 millrace bench latency
  mpirun -n 4 millrace bench allreduce -m 8:1048576 --api channel --shared`,
		// Flags belong to the benchmarks, so a wrong name is the fault to report.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			if len(args) > 0 {
				return usageErrorf("there is no benchmark %q; choose from %s", args[0], strings.Join(names, ", "))
			}
			return usageErrorf("name a benchmark: %s", strings.Join(names, ", "))
		},
	}
	cmd.AddCommand(newMicrobenchmarks()...)
	cmd.AddCommand(
		newBenchInfer(),
		newBenchTransfer(),
	)
	return cmd
}
