package checkpoint

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMountsWithLocalLocks(t *testing.T) {
	for end, local := range map[string]bool{
		"beegfs beegfs_nodev rw,cfgFile=/etc/beegfs/beegfs-client.conf": true,
		"lustre 10.0.0.1@o2ib:/fs rw,localflock,lazystatfs":             true,
		"nfs server:/home rw,vers=3,nolock,local_lock=all":              true,
		"lustre 10.0.0.1@o2ib:/fs rw,flock,lazystatfs":                  false,
		"nfs4 server:/nolock rw,vers=4.2,local_lock=none":               false,
		"ext4 /dev/sda1 rw": false,
	} {
		require.Equal(t, local, localLocks.MatchString("40 25 0:38 / /mnt/beegfs rw,relatime shared:1 - "+end), end)
	}
}

func TestAClaimKeepsOtherNodesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder, losses := t.TempDir(), make(chan error, 1)
		try := func(node string) (func(), error) { return claim(folder, node, func(err error) { losses <- err }) }
		release, err := try("a")
		require.NoError(t, err)
		time.Sleep(10 * claimLife)
		_, err = try("b")
		require.ErrorIs(t, err, errLocked)
		release()
		left, err := os.ReadDir(folder)
		require.NoError(t, err)
		require.Empty(t, left)

		// A killed job's claim holds up other nodes for a while, and its own not at all.
		for node, wait := range map[string]time.Duration{"a": 0, "b": claimLife} {
			require.NoError(t, renew(filepath.Join(folder, claimPrefix+"a"), os.O_CREATE))
			start := time.Now()
			release, err = try(node)
			require.NoError(t, err)
			require.Equal(t, wait, time.Since(start))
			release()
		}
		require.Empty(t, losses)

		release, err = try("a")
		require.NoError(t, err)
		defer release()
		require.NoError(t, os.Remove(filepath.Join(folder, claimPrefix+"a")))
		require.ErrorIs(t, <-losses, errClaimLost)
	})
}

func TestALogIsClaimedWhereLocksAreLocal(t *testing.T) {
	defer func(before *regexp.Regexp) { localLocks = before }(localLocks)
	localLocks = regexp.MustCompile(" - ") // any mount
	synctest.Test(t, func(t *testing.T) {
		folder := t.TempDir()
		release, err := claim(folder, "elsewhere", nil)
		require.NoError(t, err)
		_, err = Open[float32](folder)
		require.ErrorContains(t, err, "in use by another job")
		release()

		log, err := Open[float32](folder)
		require.NoError(t, err)
		claims, err := filepath.Glob(filepath.Join(folder, claimPrefix+"*"))
		require.NoError(t, err)
		require.Len(t, claims, 1)
		require.NoError(t, os.Remove(claims[0]))
		time.Sleep(2 * renewEvery)
		require.ErrorIs(t, log.Close(), errClaimLost)
	})
}
