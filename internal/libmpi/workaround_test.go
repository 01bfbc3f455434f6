package libmpi

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// pretend makes this a process that has loaded a library on a node with RDMA, and returns the library's prefix.
func pretend(t *testing.T, family Family, version string, env ...string) string {
	prefix := t.TempDir()
	write(t, prefix, "sys/class/infiniband/mlx5_0", "")
	write(t, prefix, "dev/knem", "")
	write(t, prefix, "lib/libucs.so.0", "")
	lib, whole := loaded, wholeVersion
	t.Cleanup(func() { loaded, wholeVersion, root = lib, whole, "/" })
	firstLine, _, _ := strings.Cut(version, "\n")
	loaded = Library{Path: filepath.Join(prefix, "lib/libmpi.so"), Version: firstLine, Family: family}
	wholeVersion, root = func() string { return version }, prefix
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
	const ucx = "UCX_RCACHE_ENABLE=n UCX_IB_REG_METHODS=direct UCX_KNEM_RCACHE=n"
	for _, c := range []struct {
		family                      Family
		version, user, want, unsafe string
	}{
		{OpenMPIFamily, "Open MPI v4.1.4", "", ucx + " OMPI_MCA_mpi_leave_pinned=0", ""},
		{OpenMPIFamily, "Open MPI v4.1.4", "OMPI_MCA_opal_leave_pinned=auto", ucx, "OMPI_MCA_opal_leave_pinned=auto"},
		{MPICHFamily, "MPICH 4.0.2", "", ucx, ""},
		{MPICHFamily, "MVAPICH2 2.3.7", "", ucx + " MV2_USE_LAZY_MEM_UNREGISTER=0", ""},
		{MPICHFamily, "MVAPICH 4.1", "", ucx + " MVP_USE_LAZY_MEM_UNREGISTER=0", ""},
		{MPICHFamily, "MPICH 4.0.2", "UCX_RCACHE_ENABLE=NO UCX_IB_REG_METHODS=odp",
			"UCX_RCACHE_ENABLE=NO UCX_IB_REG_METHODS=odp UCX_KNEM_RCACHE=n", ""},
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

func TestWhenLibfabricIsTrusted(t *testing.T) {
	for _, c := range []struct {
		family Family
		fabric
		device string
		safe   bool
	}{
		{MPICHFamily, fabric{}, "", false},
		{MPICHFamily, fabric{"verbs", "memhooks"}, "", false},
		{MPICHFamily, fabric{"opx", "disabled"}, "", false},
		{MPICHFamily, fabric{"^tcp", ""}, "", false},
		{MPICHFamily, fabric{"efa", "USERFAULTFD"}, "", false},
		{MPICHFamily, fabric{"efa", "userfaultfd"}, "", true},
		{MPICHFamily, fabric{"cxi", "kdreg2"}, "", false},
		{MPICHFamily, fabric{"cxi", "kdreg2"}, "dev/kdreg2", true},
		{MPICHFamily, fabric{"mlx", ""}, "", true},
		{OpenMPIFamily, fabric{"efa", "userfaultfd"}, "", false},
		{OpenMPIFamily, fabric{"cxi", "kdreg2"}, "dev/kdreg2", false},
		{OpenMPIFamily, fabric{"tcp", ""}, "", true},
	} {
		if prefix := pretend(t, c.family, ""); c.device != "" {
			write(t, prefix, c.device, "")
		}
		require.Equal(t, c.safe, !c.mayKeepStalePages(), "%+v", c)
		root = t.TempDir()
		require.False(t, c.mayKeepStalePages(), "%+v with no RDMA", c)
	}
}

// needed returns the workarounds that a process would get, of those whose names match.
func needed(p Process, pattern string) (names []string) {
	for _, w := range workarounds(p) {
		if regexp.MustCompile(pattern).MatchString(w.Name) && w.isNeeded(p) {
			names = append(names, w.Name)
		}
	}
	return names
}

func TestEachVersionGetsItsOwnWorkarounds(t *testing.T) {
	const pattern = "finalize|integer|tcp|daemon|session|iallgatherv|spare-room|empty"
	for _, c := range []struct {
		family              Family
		version, main, init string
	}{
		{OpenMPIFamily, "Open MPI v4.1.4", "tcp-flags no-daemon session-folder integer-ops", "no-daemon session-folder"},
		{OpenMPIFamily, "Open MPI v5.0.11", "tcp-flags integer-ops", ""},
		{MPICHFamily, "MPICH 4.0.2\nMPICH Device: ch4:ucx", "integer-ops finalize-pause finalize-exchange finalize-limit", "finalize-pause"},
		{MPICHFamily, "MPICH 3.4a2\nMPICH Device: ch4:ofi\nMPICH configure: --without-ucx", "integer-ops", ""},
		{MPICHFamily, "MPICH 4.2.3\nMPICH Device: ch4:ofi ucx", "", ""},
		{MPICHFamily, "MPICH 5.0.2\nMPICH Device: ch4:ucx ofi", "", ""},
		{MPICHFamily, "MVAPICH 4.1\nMVAPICH Device: ch4:ucx ofi", "empty-reductions", "empty-reductions"},
		{MPICHFamily, "MPI VERSION : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)", "integer-ops", ""},
		{MPICHFamily, "Intel(R) MPI Library 2021.17 for Linux* OS", "spare-room iallgatherv integer-ops", "spare-room"},
	} {
		pretend(t, c.family, c.version)
		p := Process{severalHosts: true}
		require.Equal(t, c.main, strings.Join(needed(p, pattern), " "), c.version)
		p.MatchesC = true
		require.Equal(t, c.init, strings.Join(needed(p, pattern), " "), "%s under Init", c.version)
	}
}

func TestAddedProcessorsDoNotPileUp(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer func() { addedProcessors = 0 }()
	require.NoError(t, addProcessors(1)())
	require.NoError(t, addProcessors(2)())
	require.Equal(t, 3, runtime.GOMAXPROCS(0))
}

func TestTheManualHasTheSameTable(t *testing.T) {
	manual, err := os.ReadFile("../../docs/launching.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(strings.ReplaceAll(string(manual), "`", ""), "## Workarounds")
	got := regexp.MustCompile(`(?m)^\| [a-z-]+ \|[^|]*\|[^|]*\|`).FindAllString(table, -1)
	var want []string
	for _, w := range workarounds(Process{}) {
		want = append(want, fmt.Sprintf("| %s | %s | %s |", w.Name, w.For, map[bool]string{true: "Main", false: "Both"}[w.agreed]))
	}
	require.ElementsMatch(t, want, got)
}
