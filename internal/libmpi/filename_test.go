package libmpi

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAColonKeepsTheFileSystemsDriver(t *testing.T) {
	name := ParseFileName("/scratch/run-12:00")
	for magic, want := range map[int64]string{
		unix.NFS_SUPER_MAGIC: "nfs:", 0x0BD00BD0: "lustre:", 0x47504653: "gpfs:", unix.EXT4_SUPER_MAGIC: "ufs:", unix.XFS_SUPER_MAGIC: "ufs:",
	} {
		require.Equal(t, FileName{want, "/scratch/run-12:00"}, name.With(driverOf(magic)))
	}
	require.Equal(t, FileName{"nfs:", "a:b"}, ParseFileName("NFS:a:b"))
	require.Equal(t, FileName{"", "./nfs:a"}, ParseFileName("./nfs:a"))
	require.Equal(t, FileName{"", "testfs:a"}, ParseFileName("testfs:a"), "that driver stores nothing")
}
