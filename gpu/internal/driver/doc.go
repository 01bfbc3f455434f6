// Package driver is the part of the CUDA driver API that package gpu uses. It
// stands on gorgonia.org/cu, adds the few calls which that lacks, and loads the
// driver only when asked for devices. It is empty without the build tag cuda.
package driver
