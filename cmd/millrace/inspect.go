package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/inspect"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse/files"
)

func newInspect() *cobra.Command {
	var flags fileFlags
	cmd := &cobra.Command{
		Use:   "inspect PATH",
		Short: "Check and describe a network or inputs",
		Long: `Read all of a network or inputs, and print their shapes, edges and density, the
kernel that each layer would get on this CPU, and the memory that a stage needs.

A file of one matrix could be inputs or a layer, and is described as both. Name
it with --input or --network instead of PATH to choose.`,
		Args:    cobra.MaximumNArgs(1),
		PreRunE: refuseOverwrites,
		RunE: func(cmd *cobra.Command, args []string) error {
			memory.Dedicate(1, 0)
			switch named := len(args) + min(len(flags.network), 1) + min(len(flags.inputs), 1); {
			case named != 1:
				return usageErrorf("inspect takes one PATH")
			case flags.network != "":
				return inspectNetwork(cmd, flags, warnOn(cmd))
			case len(flags.inputs) > 0:
				return inspectInputs(cmd, flags)
			}
			kind, err := infile.Identify(args[0])
			if err != nil {
				return err
			}
			if kind == infile.NetworkFile {
				flags.network = args[0]
				return inspectNetwork(cmd, flags, warnOn(cmd))
			}
			flags.inputs = args
			if err := inspectInputs(cmd, flags); err != nil || kind == infile.InputsFile {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout())
			flags.network, flags.inputs = args[0], nil
			if err := inspectNetwork(cmd, flags, nil); err != nil {
				fmt.Fprintln(cmd.OutOrStdout(), "It cannot be a layer:", err)
			}
			return nil
		},
	}
	flags.register(cmd)
	return cmd
}

func inspectNetwork(cmd *cobra.Command, flags fileFlags, warn func(string)) error {
	flags.options.Guess = true // It computes nothing, and prints the guess.
	network, err := flags.openNetwork(cmd, warn)
	noBias := errors.Is(err, files.ErrNoBias)
	if noBias {
		flags.options.Bias = new(0.0)
		network, err = flags.openNetwork(cmd, nil)
	}
	if err != nil {
		return err
	}
	defer network.Close()
	n, err := inspect.OfNetwork(cmd.Context(), network)
	if err != nil {
		return fileUsage(err)
	}

	w := cmd.OutOrStdout()
	fmt.Fprintf(w, "%s as a network: layers %d, edges %d\n\n", quote.Name(flags.network), network.Len(), n.Edges)
	printLayerRuns(w, n.Runs, noBias)
	fmt.Fprintf(w, "\nA stage needs the memory of its own layers, and at least %s a thread, in float32.\n", memorySize(n.TileBytes))
	fmt.Fprintf(w, "All of the layers take %s, which the stages divide among them.\n", memorySize(n.Bytes))
	printShortcuts(w, n)
	if assumed := withFlags(network.Assumed()); assumed != "" {
		fmt.Fprintf(w, "\n%s\n", assumed)
	}
	return nil
}

// printShortcuts says what the layers' wiring allows a CPU.
func printShortcuts(w io.Writer, n *inspect.Network) {
	if len(n.ByRow) > 0 {
		fmt.Fprintf(w, "Sparse rows can skip their zeros in %s, with up to %s more where there is room.\n", layerRanges(n.ByRow), memorySize(n.ByRowBytes))
	}
	if n.SparseTileBytes < n.TileBytes {
		fmt.Fprintf(w, "With very sparse inputs, a thread then needs only %s.\n", memorySize(n.SparseTileBytes))
	}
	if len(n.InPlace) > 0 {
		fmt.Fprintf(w, "The outputs of %s can overwrite their inputs, which saves cache.\n", layerRanges(n.InPlace))
	}
}

// layerRanges names some layers, given their ascending indexes, as in "layers 1, 3-5".
func layerRanges(indexes []int) string {
	if len(indexes) == 1 {
		return fmt.Sprint("layer ", indexes[0]+1)
	}
	var ranges []string
	for len(indexes) > 0 {
		n := 1
		for n < len(indexes) && indexes[n] == indexes[0]+n {
			n++
		}
		text := fmt.Sprint(indexes[0] + 1)
		if n > 1 {
			text = fmt.Sprint(text, "-", indexes[0]+n)
		}
		ranges, indexes = append(ranges, text), indexes[n:]
	}
	return "layers " + strings.Join(ranges, ", ")
}

func printLayerRuns(w io.Writer, runs []inspect.Run, noBias bool) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	// The last column is there only if some layer has something to put in it.
	hasSteps := slices.ContainsFunc(runs, func(r inspect.Run) bool { return r.Steps != "" })
	steps := func(text string) string {
		if !hasSteps {
			return ""
		}
		return "\t" + cmp.Or(text, "none")
	}
	fmt.Fprintln(table, "layer\tin\tout\tedges\tdensity\tbias\tcap\tactivation\tkernel\tmemory a layer"+steps("other steps"))
	for _, r := range runs {
		layers, bias, limit := fmt.Sprint(r.End), fmt.Sprint(r.Bias), "none"
		if r.End-r.First > 1 {
			layers = fmt.Sprintf("%d-%d", r.First+1, r.End)
		}
		if noBias {
			bias = "needs --bias"
		} else if r.BiasVaries {
			bias = "each its own"
		}
		if r.Cap > 0 {
			limit = fmt.Sprint(r.Cap)
		}
		if r.Graph {
			bias, limit, r.Activation = "-", "-", "-"
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\t%s\t%s\t%s\t%s%s\n",
			layers, r.In, r.Out, r.Edges, density(r.Edges, r.Places), bias, limit, r.Activation, r.Kernels, memorySize(r.Bytes), steps(r.Steps))
	}
}

func inspectInputs(cmd *cobra.Command, flags fileFlags) error {
	inputs, err := files.OpenShards[float64](flags.inputs, 0, flags.inputOptions(warnOn(cmd)))
	if err != nil {
		return fileUsage(err)
	}
	defer inputs.Close()
	in, err := inspect.OfInputs(inputs)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s as inputs: rows %d (%d all zero), width %d, entries %d, density %s, memory %s in float32\n",
		quote.Name(flags.inputs.String()), in.Rows, in.EmptyRows, in.Width, in.Entries, density(in.Entries, in.Rows*in.Width), memorySize(in.Bytes))
	return nil
}

func density(entries, places int) string {
	return fmt.Sprintf("%.3g%%", 100*float64(entries)/float64(cmp.Or(places, 1)))
}

func memorySize(bytes int) string {
	size, unit := float64(bytes), 0
	units := []string{"B", "kB", "MB", "GB", "TB"}
	for ; size >= 999.5 && unit < len(units)-1; unit++ {
		size /= 1000
	}
	return fmt.Sprintf("%.3g %s", size, units[unit])
}
