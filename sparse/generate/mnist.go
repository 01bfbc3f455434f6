package generate

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"os"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	side      = 28 // of an MNIST image, in pixels
	maxImages = 1 << 20
	maxSide   = 1 << 10 // of an enlarged image
)

// MNIST returns the challenge's inputs for a width, which is a square from
// 28² up. They are the images in the IDX file at path, plain or compressed,
// enlarged and thresholded. The official inputs come from MNIST's
// train-images-idx3-ubyte.gz.
//
// The first call of Slice enlarges the images, which takes from seconds to
// minutes and ends early if ctx does. It keeps one bit a neuron, and each call
// makes its rows anew from those. To keep that out of a timing, take one Slice
// of them all. A width that cannot be made is an [os.ErrInvalid].
func MNIST[T sparse.Float](ctx context.Context, path string, neurons int) (sparse.Inputs[T], error) {
	if ctx == nil {
		return nil, errNilContext
	}
	size := int(math.Sqrt(float64(neurons)))
	if size < side || size > maxSide || size*size != neurons {
		return nil, fmt.Errorf("%w: MNIST images need a square number of neurons from %d to %d, not %d",
			os.ErrInvalid, side*side, maxSide*maxSide, neurons)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	pixels, err := readIDX(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", quote.Name(path), err)
	}

	b := &bitmap[T]{shape: shape{len(pixels) / (side * side), neurons}, stride: (neurons + 63) / 64}
	b.words = sync.OnceValues(func() ([]uint64, error) {
		words := make([]uint64, b.rows*b.stride)
		return words, threshold(ctx, words, b.stride, pixels, size)
	})
	return b, nil
}

// readIDX returns the pixels of a file of images, each in row order.
func readIDX(file io.Reader) ([]byte, error) {
	r, err := compressed.NewReader(file)
	if err != nil {
		return nil, err
	}

	const unsignedBytesInThreeDimensions = 0x0803
	var header struct{ Magic, Images, Height, Width uint32 }
	switch err := binary.Read(r, binary.BigEndian, &header); {
	case err != nil || header.Magic != unsignedBytesInThreeDimensions:
		return nil, errors.New("not an IDX file of images, such as MNIST's train-images-idx3-ubyte.gz")
	case header.Height != side || header.Width != side:
		return nil, fmt.Errorf("the images are %d × %d, not %d × %d", header.Height, header.Width, side, side)
	case header.Images < 1 || header.Images > maxImages:
		return nil, fmt.Errorf("%d images is outside 1..%d", header.Images, maxImages)
	}

	// The buffer grows with the data, not with the header's claim.
	var pixels bytes.Buffer
	want := int64(header.Images) * side * side
	switch got, err := pixels.ReadFrom(io.LimitReader(r, want+1)); {
	case err != nil:
		return nil, err
	case got < want:
		return nil, fmt.Errorf("the file is cut short: it holds %d of %d images", got/(side*side), header.Images)
	case got > want:
		return nil, fmt.Errorf("data follows the last of its %d images", header.Images)
	}
	return pixels.Bytes(), nil
}

// A bitmap is rows of zeros and ones, each of stride words.
type bitmap[T sparse.Float] struct {
	shape
	stride int
	words  func() ([]uint64, error)
}

func (m *bitmap[T]) Source() source.Inputs[T] { return source.Inputs[T]{Self: m} }

func (m *bitmap[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	if err := argument.Range("rows", first, end, m.rows); err != nil {
		return nil, err
	}
	all, err := m.words()
	if err != nil {
		return nil, err
	}
	words, ones := all[first*m.stride:end*m.stride], 0
	for _, word := range words {
		ones += bits.OnesCount64(word)
	}
	start, index := make([]int64, 1, end-first+1), make([]int32, 0, ones)
	for row := range slices.Chunk(words, m.stride) {
		for w, word := range row {
			for ; word != 0; word &= word - 1 {
				index = append(index, int32(64*w+bits.TrailingZeros64(word)))
			}
		}
		start = append(start, int64(len(index)))
	}
	return &sparse.Batch[T]{Width: m.width, Start: start, Index: index, Value: slices.Repeat([]T{1}, ones)}, nil
}
