package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

var (
	mpiTitles     = map[string]string{"openmpi": "Open MPI", "mpich": "MPICH"}
	versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)
)

// describeMachine returns the page's table of the machine. Two runs with the
// same table may share a page, so it holds nothing that varies between runs.
func describeMachine(ctx context.Context) (string, error) {
	listing, err := output(exec.CommandContext(ctx, "env", "LC_ALL=C", "lscpu"))
	if err != nil {
		return "", err
	}
	cpu := map[string]string{}
	for line := range strings.Lines(string(listing)) {
		key, value, _ := strings.Cut(line, ":")
		cpu[key] = strings.TrimSpace(value)
	}
	r := report{slots: map[string]string{}}
	add := r.table("machine", 2, "Part", "This machine")
	// A virtual machine may give one name to several generations of processor.
	add("Processor", fmt.Sprintf("%s (family %s, model %s)", cpu["Model name"], cmp.Or(cpu["CPU family"], runtime.GOARCH), cpu["Model"]))
	add("Cores", fmt.Sprint(runtime.NumCPU()))
	for _, key := range []string{"Thread(s) per core", "L2 cache", "L3 cache", "Hypervisor vendor"} {
		if cpu[key] != "" {
			add(key, cpu[key])
		}
	}
	add("Go", fmt.Sprintf("%s on %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH))
	for _, l := range launch.All() {
		version := []byte("not installed")
		if l.Installed() {
			if version, err = output(exec.CommandContext(ctx, l.Argv[0], "--version")); err != nil {
				return "", err
			}
			version = versionNumber.Find(version)
		}
		add(mpiTitles[l.Name], string(version))
	}
	return r.slots["machine"], nil
}

// busyShare sleeps for a moment, and returns the share of the cores' time that other programs took.
func busyShare() (float64, error) {
	ticks := func() (busy, all float64, err error) {
		stat, err := os.ReadFile("/proc/stat")
		if err != nil {
			return 0, 0, err
		}
		var user, nice, system, idle, waiting float64
		_, err = fmt.Sscanf(string(stat), "cpu %f %f %f %f %f", &user, &nice, &system, &idle, &waiting)
		return user + nice + system, user + nice + system + idle + waiting, err
	}
	busy0, all0, err := ticks()
	if err != nil {
		return 0, err
	}
	time.Sleep(300 * time.Millisecond)
	busy1, all1, err := ticks()
	return (busy1 - busy0) / max(all1-all0, 1), err
}
