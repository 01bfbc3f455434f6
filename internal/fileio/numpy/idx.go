package numpy

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/number"
	"github.com/millrace-hpc/millrace/sparse"
)

const maxDimensions = 8

var idxTypes = map[byte]number.Type{
	0x08: {Kind: number.Uint, Size: 1},
	0x09: {Kind: number.Int, Size: 1},
	0x0b: {Kind: number.Int, Size: 2, BigEndian: true},
	0x0c: {Kind: number.Int, Size: 4, BigEndian: true},
	0x0d: {Kind: number.Float, Size: 4, BigEndian: true},
	0x0e: {Kind: number.Float, Size: 8, BigEndian: true},
}

// IsIDX reports whether a file that opens with these bytes is idx.
func IsIDX(start []byte) bool {
	return len(start) >= 4 && start[0] == 0 && start[1] == 0 && idxTypes[start[2]].Known() && start[3] > 0
}

// ReadIDX is [ReadDense] for the format of the MNIST files: two zero bytes, the type of
// the elements, the number of dimensions, each one's size, and then the elements
// in C order. All numbers are big-endian.
func ReadIDX[T sparse.Float](ctx context.Context, r io.Reader, req *matrix.Request[T]) error {
	var magic [4]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil || !IsIDX(magic[:]) {
		return errors.New("not an idx file")
	}
	if magic[3] > maxDimensions {
		return fmt.Errorf("an idx array of %d dimensions is over the limit of %d", magic[3], maxDimensions)
	}
	sides := make([]uint32, magic[3])
	if err := binary.Read(r, binary.BigEndian, sides); err != nil {
		return fmt.Errorf("the idx header is cut short: %w", err)
	}
	a := &array{r: r, element: idxTypes[magic[2]], length: 1}
	for _, side := range sides {
		if !a.addSide(int(side)) {
			return fmt.Errorf("the shape %v is damaged or far beyond the limits", sides)
		}
	}
	return readDense(ctx, a, req)
}
