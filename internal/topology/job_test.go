package topology

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func record(name, machine string, cpus ...int) (r Record) {
	copy(r.name[:], name)
	copy(r.machine[:], machine)
	for _, cpu := range cpus {
		r.cpus.Set(cpu)
	}
	return r
}

func TestAHostIsOneKernelAndOneName(t *testing.T) {
	job := NewJob([]Record{record("a", "1", 0), record("b", "1", 1), record("a", "2", 0), record("a", "1", 2)})
	require.Equal(t, []int{0, 3}, job.Hosts.With(3))
	require.True(t, job.Hosts.Several())
	require.False(t, job.HostsOf([]int32{3, 0}).Several())
	require.False(t, job.Oversubscribed)
	require.Equal(t, Hosts{ThisHost()}, NewJob([]Record{OwnRecord()}).Hosts)
}

func TestContainersShareTheirMachinesCores(t *testing.T) {
	require.True(t, NewJob([]Record{record("a", "1", 0), record("b", "1", 0)}).Oversubscribed)
	require.False(t, NewJob([]Record{record("a", "1", 0, 1), record("b", "1", 0, 1)}).Oversubscribed)
}
