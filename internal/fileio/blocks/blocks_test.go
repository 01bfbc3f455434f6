package blocks

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
)

func TestRegion(t *testing.T) {
	const offset = 13
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for _, length := range []int64{0, 1, Size - 1, Size, Size + 1, readSize, 2*readSize + 5} {
		file := make([]byte, offset+length+7)
		_, _ = source.Read(file)
		data := file[offset : offset+length]
		r := &Region{File: bytes.NewReader(file), Offset: offset, Length: length}
		r.Sums = make([]uint32, r.Blocks())
		half := len(r.Sums) / 2
		require.NoError(t, r.Sum(r.Sums[:half], 0))
		require.NoError(t, r.Sum(r.Sums[half:], half))
		require.Equal(t, crc32.ChecksumIEEE(data), r.Checksum())

		for range 20 {
			first := random.Int64N(length + 1)
			end := first + random.Int64N(length-first+1)
			var got []byte
			require.NoError(t, r.Read(first, end, func(part []byte) { got = append(got, part...) }))
			require.True(t, bytes.Equal(data[first:end], got))
			clear(got)
			require.NoError(t, r.Fill(got, first))
			require.True(t, bytes.Equal(data[first:end], got))
			if first < end {
				at := first + random.Int64N(end-first)
				data[at]++
				require.ErrorIs(t, r.Read(first, end, func([]byte) {}), stamp.ErrChanged)
				require.ErrorIs(t, r.Fill(got, first), stamp.ErrChanged)
				data[at]--
			}
		}
	}
}
