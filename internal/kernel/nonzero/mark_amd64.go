package nonzero

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-hpc/millrace/internal/raw"
)

func mark[E Float](masks []mask, row []E) {
	whole := len(row) / maskBits
	switch {
	case !cpu.X86.HasAVX:
		whole = 0
	case raw.Size[E]() == 4:
		markFloat32(masks[:whole], raw.Bytes(row))
	default:
		markFloat64(masks[:whole], raw.Bytes(row))
	}
	markPortable(masks[whole:], row[whole*maskBits:])
}

// These are markPortable for a row that fills its masks.

//go:noescape
func markFloat32(masks []mask, row []byte)

//go:noescape
func markFloat64(masks []mask, row []byte)
