package files

import (
	"io"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func TestAnArchiveTooLargeForMemoryKeepsOnlyWhatIsAskedFor(t *testing.T) {
	network, err := generate.Random(40, 6, 1)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "net.tar.gz")
	require.NoError(t, WriteNetwork(t.Context(), path, network))

	file, err := stamp.Open(path)
	require.NoError(t, err)
	a := newArchive(file, 0)
	defer a.close()
	a.room = 0
	names, err := a.list()
	require.NoError(t, err)
	var readers sync.WaitGroup
	for _, first := range []int{3, 2} {
		readers.Go(func() {
			assert.NoError(t, a.fetch(t.Context(), names[first:first+2]))
			for l, err := range network.Layers(t.Context(), first, first+1) {
				assert.NoError(t, err)
				member, err := a.open(names[first])
				assert.NoError(t, err)
				text, err := io.ReadAll(member)
				assert.NoError(t, err)
				assert.Equal(t, encodeLayer(l), text)
			}
		})
	}
	readers.Wait()
	for i, name := range names {
		require.Equal(t, i >= 2 && i < 5, a.members[name] != nil, name)
	}
}
