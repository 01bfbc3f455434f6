package matrix

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWorkersPanicIsAnError(t *testing.T) {
	for culprit := range 3 {
		err := inParallel(3, func(w int) {
			if w == culprit {
				panic("planted")
			}
		})
		require.ErrorContains(t, err, "parallel_test.go")
	}
}
