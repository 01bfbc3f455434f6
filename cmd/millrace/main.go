// Command millrace runs sparse neural networks as pipelines over MPI.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() { os.Exit(run()) }

func run() int {
	err := newRoot().ExecuteContext(context.Background())
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "millrace:", err)
	if coded, ok := errors.AsType[*exitError](err); ok {
		return coded.code
	}
	return exitFailure
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "millrace",
		Short:         "Run sparse neural networks as pipelines over MPI",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newGenerate(),
		newBench(),
		newConvert(),
	)
	return root
}
