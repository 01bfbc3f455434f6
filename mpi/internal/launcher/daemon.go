package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Daemon returns the file of the launcher's program that started this rank,
// through any wrapper scripts. It is empty unless that comes with an MPI.
func (l Launcher) Daemon() string {
	if l.Name == "" || l.slurm {
		return ""
	}
	for pid := os.Getppid(); pid > 1; pid = parentOf(pid) {
		if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); slices.Contains(daemons, filepath.Base(program)) {
			return program
		}
	}
	return ""
}

// parentOf returns zero if it can't tell.
func parentOf(pid int) (parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	_, _ = fmt.Sscan(rest, &parent)
	return parent
}
