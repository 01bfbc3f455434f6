package layout

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program"
)

func TestReadCaches(t *testing.T) {
	folder := fstest.MapFS{}
	require.Equal(t, Caches{32 << 10, 512 << 10}, readCaches(folder))

	for index, cache := range map[string][]string{
		"index0": {"1", "Data", "48K", "00000001,00000001"},
		"index1": {"1", "Instruction", "32K", "00000001,00000001"},
		"index2": {"2", "Unified", "2048K", "f"},
		"index3": {"3", "Unified", "107520K", "ffffffff,ffffffff"},
	} {
		for i, name := range []string{"level", "type", "size", "shared_cpu_map"} {
			folder[index+"/"+name] = &fstest.MapFile{Data: []byte(cache[i] + "\n")}
		}
	}
	require.Equal(t, Caches{24 << 10, 512 << 10}, readCaches(folder))
}

func TestStripsAreChosenByDensity(t *testing.T) {
	for _, c := range []struct {
		in, edges, l1, want int
		kernel              string
	}{
		{4096, 410, 32 << 10, 224, "strip"},
		{4096, 410, 48 << 10, 320, "strip"},
		{4096, 410, 1 << 20, maxStrip, "strip"},
		{4096, 100, 32 << 10, 0, "gather"},
		{4096, 100, 48 << 10, 320, "strip"},
		{200, 1, 32 << 10, 224, "strip"},
	} {
		l := &program.Matrix{In: c.in, Out: 1, Start: []int64{0, int64(c.edges)}, Weight: make([]float64, c.edges)}
		for source := range int32(c.edges) {
			l.Source = append(l.Source, source)
		}
		caches := Caches{L1: c.l1}
		require.Equal(t, c.want, Analyze(l).Strip(caches), "%+v", c)
		require.Equal(t, []string{c.kernel}, Analyze(l).CPUKernels(caches))
	}
}
