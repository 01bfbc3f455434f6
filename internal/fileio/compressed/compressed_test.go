package compressed

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func compress(t *testing.T, name string, data []byte) []byte {
	var file bytes.Buffer
	w, err := NewWriter(&file, name)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return file.Bytes()
}

func decompress(dst io.Writer, file []byte) error {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return err
	}
	_, _ = r.Peek(512) // as a caller does to tell the format
	_, err = io.Copy(dst, r)
	return err
}

func TestAStreamCutAnywhereIsRefused(t *testing.T) {
	for _, name := range []string{"a.gz", "a.zst"} {
		file := compress(t, name, []byte("1\t2\t3\n"))
		var twice bytes.Buffer
		require.NoError(t, decompress(&twice, bytes.Repeat(file, 2)))
		require.Equal(t, "1\t2\t3\n1\t2\t3\n", twice.String())
		for size := 4; size < len(file); size++ {
			require.ErrorContains(t, decompress(io.Discard, file[:size]), "damaged or cut short", "%s at %d", name, size)
		}
	}
}

func TestABombIsRefused(t *testing.T) {
	require.ErrorIs(t, decompress(io.Discard, bytes.Repeat(compress(t, "a.zst", make([]byte, 1<<20)), 10_000)), ErrTooLarge)
}
