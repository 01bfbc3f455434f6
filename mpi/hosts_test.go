package mpi_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/mpi"
)

// onTwoHosts is onRanks for four ranks, of which 0 and 1 are on one host, and 2 and 3 on another.
func onTwoHosts(t *testing.T, cases ...rankTest) {
	t.Helper()
	launch.OnHosts(t, 2, 2, func() { onRanks(t, 4, cases...) })
}

func TestCollectivesOnTwoHosts(t *testing.T) {
	onTwoHosts(t, hostsAreMachines, everyForm, listsInMessages, arraysInEveryReduction)
}

func hostsAreMachines(_ context.Context, t *testing.T, c *mpi.Comm) {
	hosts := topology.World.Load().Hosts
	require.Equal(t, []int{0, 1}, hosts.With(0))
	require.Equal(t, []int{2, 3}, hosts.With(2))
	require.NotEqual(t, hosts[0].Machine, hosts[2].Machine)
	var cores unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &cores))
	require.Equal(t, cores.Count() < c.Size()/2, mpi.Oversubscribed())
}
