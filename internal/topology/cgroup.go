package topology

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Cgroups yields the folder and the inode of this process's cgroups for a controller,
// and of all above them. They may be of either version, and lie under root. An inode
// identifies one, since each container calls its own cgroup "/".
func Cgroups(root, controller string) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for line := range strings.Lines(ReadText(root, "proc/self/cgroup")) {
			// A line is ID:CONTROLLERS:PATH, and version 2 lists no controllers.
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), controller) {
				continue
			}
			for path := filepath.Join("/", fields[2]); ; path = filepath.Dir(path) {
				var stat unix.Stat_t
				folder := filepath.Join(root, "sys/fs/cgroup", fields[1], path)
				if unix.Stat(folder, &stat) == nil && !yield(folder, stat.Ino) {
					return
				}
				if path == "/" {
					break
				}
			}
		}
	}
}

// ReadText is empty for a file that can't be read, which so sets no limit.
func ReadText(folder, name string) string {
	data, _ := os.ReadFile(filepath.Join(folder, name))
	return string(data)
}
