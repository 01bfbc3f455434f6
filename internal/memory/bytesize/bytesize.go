// Package bytesize reads and writes sizes such as "2GiB".
package bytesize

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const prefixes = "KMGTP"

var syntax = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(?:([KMGTP])(IB?|B)?|B?)$`)

// Parse reads a positive number of bytes. KiB, MiB and so on are powers of 1,024, and so
// are K, M and G, as Slurm has them. kB, MB and GB are powers of 1,000. Case is ignored.
func Parse(text string) (int64, error) {
	parts := syntax.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil {
		return 0, errors.New("want a size such as 2GiB or 500MB")
	}
	size, _ := strconv.ParseFloat(parts[1], 64) // infinite if it is out of range
	if parts[2] != "" {
		base := 1024.0
		if parts[3] == "B" {
			base = 1000
		}
		size *= math.Pow(base, float64(1+strings.Index(prefixes, parts[2])))
	}
	if size < 1 || size > 1<<60 {
		return 0, errors.New("want a size from one byte to 1024PiB")
	}
	return int64(size), nil
}

// Format writes a size to about three digits, in binary units.
func Format[N int64 | float64](bytes N) string {
	size, unit := float64(bytes), "bytes"
	for _, prefix := range prefixes {
		if size >= 1024 {
			size, unit = size/1024, string(prefix)+"iB"
		}
	}
	if size >= 100 {
		return fmt.Sprintf("%.0f %s", size, unit)
	}
	return fmt.Sprintf("%.3g %s", size, unit)
}
