package packed

import (
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
	"github.com/millrace-hpc/millrace/sparse/files/internal/stamp"
)

func TestARangeIsAsItWasVerifiedOrAnError(t *testing.T) {
	const block = blockBytes / 4
	for _, length := range []int{0, 1, 2 * block, 3*block + 5, shareBytes/4 + block + 5} {
		file := make([]int32, length)
		for i := range file {
			file[i] = int32(i)
		}
		want := slices.Clone(file)
		tensor := &safetensors.Tensor{Name: "v", Shape: []int{length}, Data: raw.Bytes(file)}
		r := &reader{contents: contents{CRC32: map[string]uint32{"v": crc32.ChecksumIEEE(tensor.Data)}}}
		mapped, kept := checkedVectorOf[int32](tensor, false), checkedVectorOf[int32](tensor, true)
		require.NoError(t, mapped.verify(r))
		require.NoError(t, kept.verify(r))

		cuts := slices.DeleteFunc([]int{0, 1, block - 1, block, block + 1, 2 * block, length}, func(at int) bool { return at > length })
		slices.Sort(cuts)
		for i, first := range cuts {
			for _, end := range cuts[i:] {
				got, err := mapped.take(first, end)
				require.NoError(t, err)
				if first < end {
					file[end-1]++
					_, err = mapped.take(first, end)
					require.ErrorIs(t, err, stamp.ErrChanged)
				}
				require.True(t, slices.Equal(want[first:end], got), "taken before the change")
				got, err = kept.take(first, end)
				require.NoError(t, err)
				require.True(t, slices.Equal(want[first:end], got))
				copy(file, want)
			}
		}
	}
}
