package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/transfer"
	"github.com/millrace-hpc/millrace/collectives"
)

func newBenchTransfer() *cobra.Command {
	const mostBytes = 1 << 30
	f := &runFlags{ranks: 2, timeout: time.Minute}
	config := transfer.Config{MinBytes: 1 << 16, MaxBytes: 1 << 28, Iterations: 10}
	cmd := &cobra.Command{
		Use:     "transfer",
		Short:   "Bandwidth to a GPU, from it, and from one stage's GPU to the next's, through the host and directly",
		Example: "  mpirun -n 2 millrace bench transfer",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config.MinBytes < 1 || config.MinBytes > config.MaxBytes || config.MaxBytes > mostBytes {
				return usageErrorf("--message-size %d:%d is no range within 1:%d", config.MinBytes, config.MaxBytes, mostBytes)
			}
			measure := func(ctx context.Context, group *collectives.Group) error {
				report, err := transfer.Run(ctx, group, config)
				switch {
				case err != nil || !printsReport(group):
					return err
				case f.json:
					return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
				}
				return printTransfer(cmd.OutOrStdout(), report)
			}
			return onRanks(cmd, f, func(ctx context.Context, group *collectives.Group) error {
				if group == nil {
					return collectives.Run(ctx, f.ranks, measure)
				}
				return measure(ctx, group)
			})
		},
	}
	flags := cmd.Flags()
	flags.VarP(&pairFlag{&config.MinBytes, &config.MaxBytes, "[MIN:]MAX", func(n int) int { return min(transfer.RowBytes, n) }},
		"message-size", "m", "the sizes in bytes, which double")
	flags.FuncP("iterations", "i", "`N` timed transfers at each size (default 10)", setCount(&config.Iterations, maxRepeat))
	flags.Func("ranks", "run `N` ranks in this process, where there is no launcher (default 2)", setCount(&f.ranks, maxRanks))
	flags.BoolVar(&f.json, "json", false, "print one JSON object instead of the table")
	return cmd
}

func printTransfer(out io.Writer, r *transfer.Report) error {
	const line = "%-12v %16s %16s %16s %18s\n"
	text := "# Millrace transfer, in GB/s, of the slowest rank\n"
	for rank, device := range r.Devices {
		text += fmt.Sprintf("# rank %d: %s\n", rank, device)
	}
	text += fmt.Sprintf(line, "# Size", "Host to device", "Device to host", "Stage to stage", "Device to device")
	figure := func(rate float64) string {
		if rate == 0 {
			return "-"
		}
		return fmt.Sprintf("%.2f", rate)
	}
	for _, row := range r.Rows {
		text += fmt.Sprintf(line, row.Bytes, figure(row.HostToDevice), figure(row.DeviceToHost), figure(row.StageToStage), figure(row.DeviceToDevice))
	}
	if i := slices.IndexFunc(r.Rows, func(row transfer.Rates) bool { return row.WhyHost != "" }); i >= 0 {
		text += fmt.Sprintf("# No link for %d bytes: %s\n", r.Rows[i].Bytes, r.Rows[i].WhyHost)
	}
	_, err := io.WriteString(out, text)
	return err
}
