package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/checkpoint"
	"github.com/millrace-hpc/millrace/internal/overwrite"
)

// The flags, of any command, that name a file to read or to write.
var (
	readFlags    = []string{"network", "input", "truth", "mnist"}
	writtenFlags = []string{"categories", "output", "predictions", "trace", "checkpoint", "out"}
)

// refuseOverwrites returns a usage error if anything that a command writes would
// land on anything that it reads or writes. Its arguments are paths to read.
func refuseOverwrites(cmd *cobra.Command, args []string) error {
	read, written := usesOf(cmd, readFlags), usesOf(cmd, writtenFlags)
	for _, path := range args {
		read = append(read, overwrite.Use{Role: "the path", Path: path})
	}
	if order := cmd.Flag("order"); order != nil {
		for i := range read {
			read[i].Order = *order.Value.(*orderFlag)
		}
	}
	// A command with --out prints no report.
	if file, ok := cmd.OutOrStdout().(*os.File); ok && cmd.Flag("out") == nil {
		written = append(written, overwrite.Use{Role: "the standard output", Path: fmt.Sprint("/dev/fd/", file.Fd()), Unnamed: true})
	}
	if err := overwrite.Check(read, written); err != nil {
		return usageErrorf("%w", err)
	}
	return nil
}

func usesOf(cmd *cobra.Command, names []string) (uses []overwrite.Use) {
	for _, name := range names {
		flag := cmd.Flag(name)
		if flag == nil || flag.Value.String() == "" {
			continue
		}
		path := flag.Value.String()
		if name == "checkpoint" {
			path = filepath.Join(path, checkpoint.FileName)
		}
		uses = append(uses, overwrite.Use{Role: "--" + name, Path: path})
	}
	return uses
}
