//go:build cuda

package gpu

import (
	"fmt"
	"strings"
)

// ownPart returns how much of its free memory a device should count on. That is all
// of it, but for a MIG compute instance such as "1c.3g.20gb", which has one of the three
// slices of a GPU instance. The other two slices see the same memory as free.
func ownPart(name string, free int) int {
	_, profile, _ := strings.Cut(name, " MIG ")
	var own, all int
	if _, err := fmt.Sscanf(profile, "%dc.%dg", &own, &all); err != nil || all < 1 {
		return free
	}
	return free / all * own
}
