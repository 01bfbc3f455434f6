// Package challenge holds the parameters of the Sparse DNN Graph Challenge,
// which its files do not state.
package challenge

import "math/bits"

// Cap is the greatest activation.
const Cap = 32

// Official reports whether the challenge has networks of this width.
func Official(neurons int) bool {
	return neurons == 1024 || neurons == 4096 || neurons == 16384 || neurons == 65536
}

// Bias returns -0.30, -0.35, -0.40 and -0.45 for the official widths, and
// continues that line for other powers of two.
func Bias(neurons int) float64 {
	return -float64(bits.Len(uint(neurons))+1) / 40
}
