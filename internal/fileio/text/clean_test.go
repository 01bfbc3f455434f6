package text

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
)

// FuzzFastPath holds the fast path to the general one, entry by entry.
func FuzzFastPath(f *testing.F) {
	for _, seed := range []string{
		"1\t1\t6.250000e-02\n2\t1\t6.250000e-02\n10\t1\t6.250000e-02\n11\t1\t6.250000e-03\n12\t1\t6.250000e-03",
		"1,2,3\r\n1,3,3\r\n1;4,3\r\n1,5;3",
		"1 1 0.12345678901234567\n1 2 0.12345678901234568\n1 3 0.1234567890123",
		"1234567 7654321 1\n12345678 1 1\n0000001 1 1\n0 1 1",
		"1 2\n1 3\n1 4 \n1 :\n1 /",
		"1 1 1\n1 2 1e39\n1 3 1_0\n1 4 nan",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, hasValue bool) {
		bound := matrix.Bound{Size: 8_000_000}
		s := &syntax{indices: 2, value: hasValue, order: usualOrder, rows: bound, cols: bound, base: 1}
		lines := strings.Split(text, "\n")
		for first := range min(len(lines), 10) {
			text, n := strings.Join(lines[first:], "\n")+"\n", len(lines)-first
			padded := []byte(text + strings.Repeat("1 1 1\n", slack)) // stale text must not be read as lines
			c := &matrix.Chunk[float32]{Row: make([]int32, 0, n), Col: make([]int32, 0, n), Value: make([]float32, 0, n)}
			rest := parseClean(s, c, padded[:len(text)])
			require.Equal(t, n-len(c.Value), strings.Count(string(rest), "\n"))
			for k, line := range lines[first:][:len(c.Value)] {
				row, col, value, err := parseLine[float32](s, line, split(line))
				require.NoError(t, err)
				require.Equal(t, []any{row, col, value}, []any{c.Row[k], c.Col[k], c.Value[k]})
			}
		}
	})
}

func TestCleanLinesTakeTheFastPath(t *testing.T) {
	text := "9\t1\t6.250000e-02\n10\t1\t6.250000e-02\n1,1000,-0.12345678901234567\r\n"
	bound := matrix.Bound{Size: 1000}
	c := &matrix.Chunk[float64]{Row: make([]int32, 0, 3), Col: make([]int32, 0, 3), Value: make([]float64, 0, 3)}
	padded := append([]byte(text), make([]byte, slack)...)
	require.Empty(t, parseClean(&syntax{indices: 2, value: true, rows: bound, cols: bound, base: 1}, c, padded[:len(text)]))
}
