package layout

import (
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
)

// Caches are the bytes of data cache that one thread can count on.
type Caches struct{ L1, L2 int }

// HostCaches returns the caches of this machine's first processor.
var HostCaches = sync.OnceValue(func() Caches { return readCaches(os.DirFS("/sys/devices/system/cpu/cpu0/cache")) })

// readCaches reads Linux's description of a processor's caches, and divides each among the
// hardware threads that share it. Where a virtual machine gives none, it assumes common sizes.
func readCaches(folder fs.FS) Caches {
	caches := Caches{L1: 32 << 10, L2: 512 << 10}
	indexes, _ := fs.Glob(folder, "index*")
	for _, index := range indexes {
		read := func(name string) string {
			text, _ := fs.ReadFile(folder, path.Join(index, name))
			return strings.TrimSpace(string(text))
		}
		var kib int
		if _, err := fmt.Sscanf(read("size"), "%dK", &kib); err != nil || kib <= 0 || read("type") == "Instruction" {
			continue
		}
		sharers := 0
		for word := range strings.SplitSeq(read("shared_cpu_map"), ",") {
			mask, _ := strconv.ParseUint(word, 16, 64)
			sharers += bits.OnesCount64(mask)
		}
		switch share := kib << 10 / max(sharers, 1); read("level") {
		case "1":
			caches.L1 = share
		case "2":
			caches.L2 = share
		}
	}
	return caches
}
