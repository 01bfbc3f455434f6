//go:build cuda

package gpu

import (
	"fmt"
	"os"
	"strings"
)

// disableVariable lists the faster paths that are not to be taken, to find which of
// them is at fault on some machine, or what it gains.
const disableVariable = "MILLRACE_GPU_DISABLE"

type disabled struct{ handover, graphs, pinning, tuning bool }

func readDisabled() (d disabled, err error) {
	for word := range strings.FieldsFuncSeq(os.Getenv(disableVariable), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch word {
		case "handover":
			d.handover = true
		case "graphs":
			d.graphs = true
		case "pinning":
			d.pinning = true
		case "tuning":
			d.tuning = true
		default:
			return d, fmt.Errorf("%s names %q, but there are only handover, graphs, pinning and tuning", disableVariable, word)
		}
	}
	return d, nil
}
