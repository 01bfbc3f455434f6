//go:build long

package mpi_test

import (
	"context"
	"testing"

	"github.com/millrace-hpc/millrace/mpi"
)

func TestLongFiles(t *testing.T) {
	defer func(before int) { fileRounds = before }(fileRounds)
	fileRounds = 120
	for ranks := 1; ranks <= 8; ranks++ {
		underMainAndInit(t, ranks, fileFillsDisk, filePassesSizeLimit, fileLargeWritesFail, fileRandomReads, fileRandomWrites)
	}
}

// Each rank writes 16 MiB, with MPI's own sizes of buffers.
func fileLargeWritesFail(_ context.Context, t *testing.T, c *mpi.Comm) {
	const each = 1 << 21
	name := sharedName(t, c)
	for _, w := range []writing{{each, each, true, nil}, {each, 512, true, nil}, {each, 512, false, nil}} {
		w.fillsDisk(t, c)
		w.passesSizeLimit(t, c, name)
	}
}
