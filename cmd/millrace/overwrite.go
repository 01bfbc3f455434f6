package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/job/checkpoint"
)

// The flags, of any command, that name a file to read or to write.
var (
	readFlags    = []string{"network", "input", "truth", "labels", "expect", "mnist"}
	writtenFlags = []string{"categories", "output", "predictions", "trace", "checkpoint", "out"}
)

// standardStream is the path of the standard input, or of the standard output.
const (
	standardStream = "-"
	standardInput  = "/dev/stdin"
	standardOutput = "/dev/stdout"
)

// refuseOverwrites returns a usage error if anything that a command writes would
// land on anything that it reads or writes. Its arguments are paths to read.
func refuseOverwrites(cmd *cobra.Command, args []string) error {
	read := usesOf(cmd, readFlags, standardInput)
	for _, path := range args {
		read = append(read, overwrite.Use{Role: "the path", Path: path})
	}
	if order := cmd.Flag("order"); order != nil {
		for i := range read {
			read[i].Order = *order.Value.(*namesFlag)
		}
	}
	if piped := slices.DeleteFunc(slices.Clone(read), func(u overwrite.Use) bool { return u.Path != standardInput }); len(piped) > 1 {
		return usageErrorf("%s and %s can't both read standard input", piped[0].Role, piped[1].Role)
	}
	return spare(cmd, read...)
}

// spare returns a usage error if anything that a command writes would land on some files, or on each other.
func spare(cmd *cobra.Command, read ...overwrite.Use) error {
	written := usesOf(cmd, writtenFlags, standardOutput)
	// A command with --out prints no report.
	if file, ok := cmd.OutOrStdout().(*os.File); ok && cmd.Flag("out") == nil {
		written = append(written, overwrite.Use{Role: "the standard output", Path: fmt.Sprint("/dev/fd/", file.Fd()), Unnamed: true})
	}
	if err := overwrite.Check(read, written); err != nil {
		return usageErrorf("%w", err)
	}
	return nil
}

// usesOf returns the paths that some flags name, with stream in place of -.
func usesOf(cmd *cobra.Command, names []string, stream string) (uses []overwrite.Use) {
	for _, name := range names {
		flag := cmd.Flag(name)
		if flag == nil || flag.Value.String() == "" {
			continue
		}
		paths := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(*pathsFlag); ok {
			paths = *repeated
		}
		for _, path := range paths {
			if name == "checkpoint" {
				path = filepath.Join(path, checkpoint.FileName)
			} else if path == standardStream {
				path = stream
			}
			uses = append(uses, overwrite.Use{Role: "--" + name, Path: path, Shards: name == "input"})
		}
	}
	return uses
}

// reportTo returns where a command's report goes: to standard error if a result takes standard output.
func reportTo(cmd *cobra.Command) io.Writer {
	for _, name := range writtenFlags {
		if flag := cmd.Flag(name); flag != nil && name != "checkpoint" && flag.Value.String() == standardStream {
			return cmd.ErrOrStderr()
		}
	}
	return cmd.OutOrStdout()
}
