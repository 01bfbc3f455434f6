package main

import (
	"cmp"
	"errors"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func newGenerate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate network|inputs",
		Short: "Make the Graph Challenge's networks and inputs, or random ones",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("say what to generate: network or inputs")
		},
	}
	cmd.AddCommand(newGenerateNetwork(), newGenerateInputs())
	return cmd
}

func newGenerateNetwork() *cobra.Command {
	var (
		neurons, layers int
		bias, limit     *float64
		pattern, out    string
		seed            uint64
	)
	cmd := &cobra.Command{
		Use:   "network --neurons N --layers L --out PATH",
		Short: "Make a network",
		Long: `Make a network with 32 edges into each neuron, in bounded memory.

The radixnet pattern is the Sparse DNN Graph Challenge's, and needs a power of
two of neurons. The random pattern has no structure, and its activations neither
die nor saturate.`,
		Example: "  millrace generate network --neurons 1024 --layers 120 --out neuron1024",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if neurons == 0 || layers == 0 || out == "" {
				return usageErrorf("generate network needs --neurons, --layers and --out")
			}
			network, err := generateNetwork(pattern, neurons, layers, seed)
			if err != nil {
				return err
			}
			if pattern == "radixnet" && cmd.Flags().Changed("seed") {
				warnOn(cmd)("--seed changes nothing, since there is one radixnet of each size")
			}
			network.Bias, network.Cap = *cmp.Or(bias, &network.Bias), *cmp.Or(limit, &network.Cap)
			return writeNetwork(cmd.Context(), out, network)
		},
	}
	flags := cmd.Flags()
	flags.Func("neurons", "`N` neurons a layer", setCount(&neurons, sparse.MaxWidth))
	flags.Func("layers", "`L` layers", setCount(&layers, math.MaxInt32))
	flags.StringVar(&pattern, "pattern", "radixnet", "`radixnet|random`")
	flags.Func("bias", "add `B` to every neuron (default the challenge's for radixnet, and 0 for random)", setBias(&bias))
	flags.Func("cap", "limit every activation to `C|none` (default 32)", setCap(&limit))
	flags.Uint64Var(&seed, "seed", 1, "seed `S` of the random pattern")
	flags.StringVar(&out, "out", "", "`PATH` to write: a folder or .tar.gz of text layers, or a packed .safetensors")
	return cmd
}

func generateNetwork(pattern string, neurons, layers int, seed uint64) (network *generate.Network, err error) {
	switch pattern {
	case "random":
		network, err = generate.Random(neurons, layers, seed)
	case "radixnet":
		network, err = generate.RadixNet(neurons, layers)
	default:
		return nil, usageErrorf("--pattern %q is not radixnet or random", pattern)
	}
	if err != nil {
		return nil, usageErrorf("%w", err)
	}
	return network, nil
}

func newGenerateInputs() *cobra.Command {
	var (
		neurons, rows int
		mnist, out    string
		seed          uint64
	)
	cmd := &cobra.Command{
		Use:   "inputs --neurons N [--mnist FILE | --rows R] --out PATH",
		Short: "Make inputs",
		Long:  "Make random inputs, or rebuild the Sparse DNN Graph Challenge's from MNIST.",
		Example: `  millrace generate inputs --neurons 1024 --rows 1000 --out inputs.tsv
  millrace generate inputs --neurons 4096 --mnist train-images-idx3-ubyte.gz --out images.safetensors`,
		Args:    cobra.NoArgs,
		PreRunE: refuseOverwrites,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var inputs sparse.Inputs[float32]
			switch {
			case neurons == 0 || out == "":
				return usageErrorf("generate inputs needs --neurons and --out")
			case mnist == "":
				if inputs, err = generate.Inputs[float32](rows, neurons, seed); err != nil {
					return usageErrorf("%w", err)
				}
			default:
				if err := refuseFlags(cmd, "--mnist", "rows", "seed"); err != nil {
					return err
				}
				if inputs, err = generate.MNIST[float32](cmd.Context(), mnist, neurons); errors.Is(err, os.ErrInvalid) {
					return usageErrorf("%w", err)
				} else if err != nil {
					return fileUsage(err)
				}
			}
			return fileUsage(files.WriteInputs(cmd.Context(), out, inputs))
		},
	}
	flags := cmd.Flags()
	flags.Func("neurons", "`N` neurons a row", setCount(&neurons, sparse.MaxWidth))
	flags.StringVar(&mnist, "mnist", "", "enlarge the images in `FILE`, which is train-images-idx3-ubyte.gz for the official inputs")
	flags.IntVar(&rows, "rows", 60000, "`R` random rows")
	flags.Uint64Var(&seed, "seed", 1, "seed `S` of the random rows")
	flags.StringVar(&out, "out", "", "`PATH` to write: .tsv, .csv, .mtx or .npy, with .gz or .zst if you like, or a packed .safetensors")
	return cmd
}
