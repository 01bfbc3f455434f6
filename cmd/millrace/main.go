// Command millrace runs sparse neural networks as pipelines over MPI.
package main

import (
	"context"

	"github.com/spf13/cobra"

	_ "github.com/millrace-hpc/millrace/cmd/millrace/internal/arenas" // for runs under ulimit -v
	"github.com/millrace-hpc/millrace/mpi"
)

func main() { exitOnPanic(execute) }

func execute() {
	// Cobra checks the command line before it starts a command.
	started := false
	root := newRoot()
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return
	}
	if !started {
		err = usageErrorf("%w (see %s --help)", err, cmd.CommandPath())
	}
	if exitStatus(err) == exitUsage && mpi.Launched() {
		// Fail through MPI, which ends any ranks that wait for this one, and prints the
		// error once if all ranks have it.
		mpi.Main(func(context.Context, *mpi.Comm) error { return err })
	}
	exit(err)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:               "millrace",
		Short:             "Run sparse neural networks as pipelines over MPI",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.AddCommand(
		newDemo(),
		newInfer(),
		newVersion(),
		newGenerate(),
		newBench(),
		newConvert(),
		newInspect(),
		newDoctor(),
	)
	return root
}
