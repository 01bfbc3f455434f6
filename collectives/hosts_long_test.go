//go:build long

package collectives

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

func TestLongGrowth(t *testing.T) {
	for _, n := range []int{64, 512, 4096} {
		checkGrowth(t, n)
	}
}

// onHosts runs test on some ranks among test hosts, by starting the calling test again there.
func onHosts(t *testing.T, hosts, ranks int, byBlock bool, test func(context.Context, *testing.T, *mpi.Comm)) {
	const inside, unprivileged = "MILLRACE_TEST_AMONG_HOSTS", 77
	if os.Getenv(inside) != "" {
		mpitest.Run(t, ranks, test)
		return
	}
	cmd := exec.CommandContext(t.Context(), "../scripts/test-hosts", strconv.Itoa(hosts),
		os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	if cmd.Env = append(os.Environ(), inside+"=1"); byBlock {
		cmd.Env = append(cmd.Env, fmt.Sprint("RANKS_PER_HOST=", ranks/hosts))
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() == unprivileged {
		t.Skipf("%s", output)
	}
	require.NoError(t, err, "%s", output)
	require.NotContains(t, string(output), "MPI_Finalize hangs")
	t.Logf("%s", output)
}

func TestLong64RanksOn8Hosts(t *testing.T) {
	onHosts(t, 8, 64, false, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		g, err := Open(world)
		require.NoError(t, err)
		require.Len(t, g.placement.hosts, 8)
		require.Equal(t, 7, g.ch.endpoint.Shared)
		for _, kind := range []operation{{Kind: kindAllReduce, Op: Sum}, {Kind: kindBroadcast, Root: 9}, {Kind: kindAllGather}} {
			for _, kind.Length = range []int{3, 20_000} {
				require.NoError(t, kind.check(ctx, g.Key("k")))
			}
		}
		root := 0
		if g.Rank() == 37 {
			root = -1
		}
		require.ErrorContains(t, Broadcast(ctx, g.Key("spent"), root, []int{1}), "root -1 is outside")
		require.NoError(t, g.Close())
	})
}

// TestLongBytesBetweenHosts counts what the hosts' interfaces send, TCP's headers included.
func TestLongBytesBetweenHosts(t *testing.T) {
	for name, byBlock := range map[string]bool{"block": true, "turn": false} {
		t.Run(name, func(t *testing.T) {
			onHosts(t, 4, 16, byBlock, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
				const bytes = 8 << 20
				g, err := Open(world, WithReduceByHost())
				require.NoError(t, err)
				require.Equal(t, byBlock, g.placement.hosts[0][1] == 1)
				for _, c := range crossings {
					before := sentByAllHosts(ctx, t, g)
					require.NoError(t, c.run(ctx, g.Key("k"), make([]int32, bytes/4)))
					ratio := float64(sentByAllHosts(ctx, t, g)-before) / float64(c.least*bytes)
					require.InDelta(t, 1.125, ratio, 0.125, c.name)
					if g.Rank() == 0 {
						t.Logf("%s: %.2f times the least", c.name, ratio)
					}
				}
				require.NoError(t, g.Close())
			})
		})
	}
}

func sentByAllHosts(ctx context.Context, t *testing.T, g *Group) int {
	barrier(ctx, t, g)
	sent := []int{0}
	if g.placement.hosts[g.placement.own][0] == g.Rank() {
		table, err := os.ReadFile("/proc/self/net/dev")
		require.NoError(t, err)
		_, counters, _ := strings.Cut(string(table), "eth0:")
		sent[0], err = strconv.Atoi(strings.Fields(counters)[8])
		require.NoError(t, err)
	}
	require.NoError(t, AllReduce(ctx, g.Key("sent"), sent, Sum))
	return sent[0]
}

func TestLongCancelledSendsToAnotherHost(t *testing.T) {
	onHosts(t, 2, 2, true, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		g, err := Open(world, WithSharedMemory(0))
		require.NoError(t, err)
		cancelledSends(1_500_000, 20_000)(ctx, t, g)
		require.NoError(t, g.Close())
	})
}
