package packed

import (
	"bytes"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/blocks"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/raw"
)

func TestARangeIsAsItWasVerifiedOrAnError(t *testing.T) {
	const block = blocks.Size / 4
	for _, length := range []int{0, 1, 2 * block, 3*block + 5, shareBytes/4 + block + 5} {
		file := make([]int32, length)
		for i := range file {
			file[i] = int32(i)
		}
		want := slices.Clone(file)
		tensor := &safetensors.Tensor{Name: "v", Shape: []int{length}, Offsets: []int64{0}, Data: raw.Bytes(file)}
		r := &reader{contents: contents{CRC32: map[string]uint32{"v": crc32.ChecksumIEEE(tensor.Data)}}}
		unkept, kept := newVector(tensor, bytes.NewReader(tensor.Data), 0), newVector(tensor, bytes.NewReader(tensor.Data), 0)
		for v, keep := range map[*vector]bool{unkept: false, kept: true} {
			require.True(t, slices.Equal(want, sumWhole[int32](v, keep)))
			require.NoError(t, r.compare(tensor, v.Checksum()))
		}

		cuts := slices.DeleteFunc([]int{0, 1, block - 1, block, block + 1, 2 * block, length}, func(at int) bool { return at > length })
		slices.Sort(cuts)
		for i, first := range cuts {
			for _, end := range cuts[i:] {
				got, err := take[int32](unkept, int64(first), int64(end))
				require.NoError(t, err)
				if first < end {
					file[end-1]++
					_, err = take[int32](unkept, int64(first), int64(end))
					require.ErrorIs(t, err, stamp.ErrChanged)
				}
				require.True(t, slices.Equal(want[first:end], got), "taken before the change")
				got, err = take[int32](kept, int64(first), int64(end))
				require.NoError(t, err)
				require.True(t, slices.Equal(want[first:end], got))
				copy(file, want)
			}
		}
	}
}
