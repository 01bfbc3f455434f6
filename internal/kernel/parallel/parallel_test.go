package parallel

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWorkersPanicIsAnError(t *testing.T) {
	for culprit := range 3 {
		err := For(3, func(w int) error {
			if w == culprit {
				panic("planted")
			}
			return nil
		})
		require.ErrorContains(t, err, "parallel_test.go")
	}
}

func TestRangesCoverEachItemOnce(t *testing.T) {
	for _, n := range []int{0, 1, 7, 8, 100} {
		visits := make([]int, n)
		require.NoError(t, Ranges(n, 7, func(first, end int) error {
			for i := first; i < end; i++ {
				visits[i]++
			}
			return nil
		}))
		require.Equal(t, slices.Repeat([]int{1}, n), visits)
	}
}

func TestTheLowestFailureIsReturned(t *testing.T) {
	err := For(1000, func(i int) error {
		if i < 500 {
			return nil
		}
		return fmt.Errorf("task %d", i)
	})
	require.EqualError(t, err, "task 500")
}
