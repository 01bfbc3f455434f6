//go:build !race

package cpu

import "testing"

// One thread gives the race detector nothing to find, and it would be ten times slower.
func TestConformanceOfEveryKernel(t *testing.T) {
	for _, kernel := range Kernels() {
		t.Run(kernel, func(t *testing.T) { conformInBothPrecisions(t, Options{Threads: 1, Kernel: kernel}) })
	}
}
