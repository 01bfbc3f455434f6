package stamp

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSettleOutlastsTheTickOfTheLastWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	for _, tick := range []time.Duration{time.Nanosecond, time.Second} {
		written := fileClock().Truncate(tick)
		require.NoError(t, os.Chtimes(path, written, written))
		Of(os.Stat(path)).Settle()
		require.True(t, fileClock().Truncate(tick).After(written), "with ticks of %v", tick)
	}

	ahead := time.Now().Add(time.Hour)
	require.NoError(t, os.Chtimes(path, ahead, ahead))
	Of(os.Stat(path)).Settle() // returns, though the time is yet to come
}
