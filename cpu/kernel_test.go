//go:build !race

package cpu

import (
	"fmt"
	"testing"
)

func TestConformance(t *testing.T) {
	for _, kernel := range Kernels() {
		for _, threads := range []int{1, 3} {
			t.Run(fmt.Sprintf("%s/%d", kernel, threads), func(t *testing.T) {
				conformInBothPrecisions(t, Options{Threads: threads, Kernel: kernel})
			})
		}
	}
}

func testedKernels() []string { return Kernels() }
