//go:build cuda && !standin

package gpu

import "github.com/millrace-hpc/millrace/gpu/internal/driver"

// holdContext keeps the first device's context until the process ends, since making one for each
// test would take a real driver most of a minute. Tests report any failure for themselves.
func holdContext() {
	if found, err := driver.Devices(); err == nil {
		_, _ = found[0].Retain()
	}
}
