package libmpi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// pretend makes this a process that has loaded a library on a node with RDMA, and returns the library's prefix.
func pretend(t *testing.T, family Family, version string, env ...string) string {
	prefix := t.TempDir()
	write(t, prefix, "devices/mlx5_0", "")
	write(t, prefix, "lib/libucs.so.0", "")
	lib, devices, knem := loaded, infiniBandDevices, knemDevice
	t.Cleanup(func() { loaded, infiniBandDevices, knemDevice = lib, devices, knem })
	loaded = Library{Path: filepath.Join(prefix, "lib/libmpi.so"), Version: version, Family: family}
	infiniBandDevices, knemDevice = filepath.Join(prefix, "devices"), prefix
	t.Setenv("HOME", filepath.Join(prefix, "home"))
	for _, s := range cacheSwitches {
		t.Setenv(s.variables[0], "")
	}
	for _, setting := range env {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return prefix
}

func write(t *testing.T, folder, name, text string) {
	path := filepath.Join(folder, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func switches() (set string) {
	for _, s := range cacheSwitches {
		if value := os.Getenv(s.variables[0]); value != "" {
			set += s.variables[0] + "=" + value + " "
		}
	}
	return strings.TrimSpace(set)
}

func TestCacheSwitches(t *testing.T) {
	const ucx, fabric = "UCX_RCACHE_ENABLE=n UCX_IB_REG_METHODS=direct UCX_KNEM_RCACHE=n ", "FI_MR_CACHE_MAX_COUNT=0 FI_EFA_MR_CACHE_ENABLE=0"
	for _, c := range []struct {
		family                      Family
		version, user, want, unsafe string
	}{
		{OpenMPIFamily, "Open MPI v4.1.4", "", ucx + "OMPI_MCA_mpi_leave_pinned=0 " + fabric, ""},
		{OpenMPIFamily, "Open MPI v4.1.4", "OMPI_MCA_opal_leave_pinned=auto", ucx + fabric, "OMPI_MCA_opal_leave_pinned=auto"},
		{MPICHFamily, "MPICH 4.0.2", "", ucx + fabric, ""},
		{MPICHFamily, "MVAPICH2 2.3.7", "", ucx + fabric + " MV2_USE_LAZY_MEM_UNREGISTER=0", ""},
		{MPICHFamily, "MVAPICH 4.1", "", ucx + fabric + " MVP_USE_LAZY_MEM_UNREGISTER=0", ""},
		{MPICHFamily, "MPICH 4.0.2", "FI_MR_CACHE_MONITOR=kdreg2", ucx + "FI_MR_CACHE_MONITOR=kdreg2", ""},
		{MPICHFamily, "MPICH 4.0.2", "FI_MR_CACHE_MONITOR=memhooks", ucx + "FI_MR_CACHE_MONITOR=memhooks", "FI_MR_CACHE_MONITOR=memhooks"},
		{MPICHFamily, "MPICH 4.0.2", "FI_MR_CACHE_MAX_COUNT=9", ucx + "FI_MR_CACHE_MAX_COUNT=9 FI_EFA_MR_CACHE_ENABLE=0", "FI_MR_CACHE_MAX_COUNT=9"},
		{MPICHFamily, "MPICH 4.0.2", "UCX_RCACHE_ENABLE=NO UCX_IB_REG_METHODS=odp",
			"UCX_RCACHE_ENABLE=NO UCX_IB_REG_METHODS=odp UCX_KNEM_RCACHE=n " + fabric, ""},
	} {
		t.Run(c.version+" "+c.user, func(t *testing.T) {
			pretend(t, c.family, c.version, strings.Fields(c.user)...)
			require.NoError(t, turnCachesOff())
			require.Equal(t, c.want, switches())
			require.Equal(t, c.unsafe, strings.Join(unsafeChoices, " "))
			require.Equal(t, c.unsafe == "", cachesAreSafe)
		})
	}
}

func TestASettingInAFileIsKept(t *testing.T) {
	flags, cache := mca("btl_tcp_flags", "ours"), ucx("RCACHE_ENABLE", "n")
	for _, c := range []struct {
		setting
		file, text, want string
	}{
		{flags, "etc/openmpi-mca-params.conf", "btl_tcp_flags = send,put # the site's\n", "send,put"},
		{flags, "home/.openmpi/mca-params.conf", "btl_tcp_flags=1\r\n\t btl_tcp_flags =\"2\"\r\n", "2"},
		{flags, "tuned", "--mca btl_tcp_flags 3\n", "3"},
		{flags, "etc/openmpi-mca-params.conf", "# btl_tcp_flags = 1\n# --mca btl_tcp_flags 1\nbtl_tcp_flags_x = 1\n", ""},
		{cache, "etc/ucx/ucx.conf", "[Default]\nUCX_RCACHE_ENABLE=y\n", "y"},
	} {
		t.Run(c.file, func(t *testing.T) {
			prefix := pretend(t, OpenMPIFamily, "", c.variables[0]+"=")
			t.Setenv("OMPI_MCA_mca_base_envar_file_prefix", filepath.Join(prefix, "tuned"))
			write(t, prefix, c.file, c.text)
			chosen, _ := c.chosen()
			require.Equal(t, c.want, chosen.value)
			if err := c.setDefault(); c.want == "" {
				require.NoError(t, err)
				require.Equal(t, c.setting.want, os.Getenv(c.variables[0]))
			} else {
				require.ErrorIs(t, err, errLeftAlone)
				require.Empty(t, os.Getenv(c.variables[0]))
			}
		})
	}
}

func TestTurningWorkaroundsOff(t *testing.T) {
	off, err := turnedOff("-tcp-flags, -staging,")
	require.NoError(t, err)
	require.Equal(t, []string{"tcp-flags", "staging"}, off)
	_, err = turnedOff("tcp-flags")
	require.ErrorContains(t, err, "-tcp-flags")
}

func TestTheManualListsEveryWorkaround(t *testing.T) {
	manual, err := os.ReadFile("../../docs/launching.md")
	require.NoError(t, err)
	for _, w := range workarounds {
		require.Contains(t, string(manual), "| `"+w.Name+"` |")
	}
}
