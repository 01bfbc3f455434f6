package cpu

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMembersComputePartsAtOnce(t *testing.T) {
	team := newTeam[float32](3)
	for i := range team.members {
		team.members[i].work = new(workspace[float32])
	}
	team.working.Add(1)
	var begun, helpers sync.WaitGroup
	begun.Add(3)
	for i := range 2 {
		helpers.Go(func() { team.members[1+i].help(func() bool { return false }) })
	}
	var parts []part[float32]
	for _, lane := range []int{0, 2, 5} {
		// No part ends until all have begun.
		parts = append(parts, part[float32]{multiply: func(_ *operands[float32], _ []float32, work *workspace[float32]) {
			begun.Done()
			begun.Wait()
			work.live[lane] = 1
		}})
	}
	require.Equal(t, laneSet(0b100101), team.members[0].multiply(parts, true, operands[float32]{dst: make([]float32, maxLanes), span: 6}))
	team.working.Add(-1)
	helpers.Wait()
}

func TestHelperLeavesForAnotherJob(t *testing.T) {
	team := newTeam[float32](2)
	team.working.Add(1)
	require.Zero(t, team.members[1].help(func() bool { return true }))
}
