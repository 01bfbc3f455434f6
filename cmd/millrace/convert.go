package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

func newConvert() *cobra.Command {
	var flags fileFlags
	var out string
	cmd := &cobra.Command{
		Use:   "convert (--network PATH | --input PATH) --out PATH",
		Short: "Write a network or inputs in another format",
		Long: `Write a network or inputs in another format, in bounded memory.

If --out ends in .safetensors, it gets the packed format, which infer maps into
memory instead of parsing. Otherwise a network becomes a folder or tar archive
of text layers, and inputs become .tsv, .csv, .mtx or .npy, with .gz or .zst if
you add it.`,
		Example: `  millrace convert --network neuron1024.tar.gz --out neuron1024.safetensors
  millrace convert --input sparse-images-1024.tsv.gz --neurons 1024 --out images.safetensors`,
		Args:    cobra.NoArgs,
		PreRunE: refuseOverwrites,
		RunE: func(cmd *cobra.Command, _ []string) error {
			memory.Dedicate(1, 0)
			switch {
			case (flags.network == "") == (len(flags.inputs) == 0):
				return usageErrorf("convert takes either --network or --input")
			case out == "":
				return usageErrorf("convert needs --out")
			case len(flags.inputs) > 0:
				if err := refuseFlags(cmd, "--input", "layers", "bias", "cap", "activation", "last-activation", "softmax", "order"); err != nil {
					return err
				}
				return fileUsage(files.ConvertShards(cmd.Context(), out, flags.inputs, flags.inputOptions(warnOn(cmd))))
			}
			if err := refuseFlags(cmd, "--network", "rows", "input-scale", "columns", "label-column", "skip-columns", "header"); err != nil {
				return err
			}
			network, err := flags.openNetwork(cmd, warnOn(cmd))
			if err != nil {
				return err
			}
			defer network.Close()
			if assumed := withFlags(network.Assumed()); assumed != "" {
				cmd.PrintErrln("millrace:", assumed)
			}
			return writeNetwork(cmd.Context(), out, network)
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&out, "out", "", "`PATH` to write")
	return cmd
}

// refuseFlags returns a usage error for any of some flags that would do nothing.
func refuseFlags(cmd *cobra.Command, with string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return usageErrorf("--%s does not apply to %s", name, with)
		}
	}
	return nil
}

// writeNetwork catches the first signal, so that a half-written folder is removed.
func writeNetwork(ctx context.Context, path string, network sparse.Network) error {
	if path == standardStream {
		return usageErrorf("a network can't go to standard output; give --out a file or a folder")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return fileUsage(files.WriteNetwork(ctx, path, network))
}
