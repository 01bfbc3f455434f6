package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/gpu"
)

// version is set by the Makefile.
var version string

// buildVersion falls back on what the go command recorded.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return cmp.Or(version, "unknown")
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and whether CUDA is built in",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cuda := "not built in"
			if gpu.Built {
				cuda = "built in"
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "millrace %s (%s, %s/%s)\nCPU kernels: %s\nCUDA: %s\n",
				buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH, strings.Join(cpu.Kernels(), ", "), cuda)
			return err
		},
	}
}
