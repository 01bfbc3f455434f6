package cpu

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMembersComputePartsAtOnce(t *testing.T) {
	team := newTeam[float32](3)
	team.working.Add(1)
	var begun, helpers sync.WaitGroup
	begun.Add(3)
	for i := range 2 {
		helpers.Go(func() { team.members[1+i].help(func() bool { return false }) })
	}
	var parts []part[float32]
	for _, lane := range []int{0, 2, 5} {
		// No part ends until all have begun.
		parts = append(parts, func(_ *operands[float32], live []float32) {
			begun.Done()
			begun.Wait()
			live[lane] = 1
		})
	}
	require.Equal(t, laneSet(0b100101), team.members[0].multiply(parts, operands[float32]{span: 6}))
	team.working.Add(-1)
	helpers.Wait()
}

func TestHelperLeavesForAnotherJob(t *testing.T) {
	team := newTeam[float32](2)
	team.working.Add(1)
	require.Zero(t, team.members[1].help(func() bool { return true }))
}
