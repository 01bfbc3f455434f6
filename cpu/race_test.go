//go:build race

package cpu

import "testing"

// The race detector can't see what assembly touches, and finds nothing on one thread.
func TestConformance(t *testing.T) {
	conformInBothPrecisions(t, Options{Threads: 3, Kernel: "portable"})
}

func testedKernels() []string { return []string{"portable"} }
