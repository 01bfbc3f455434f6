package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkTenTimesTheInputs runs infer on packed files of 60,000 and 600,000
// rows, and compares the best whole-process times and the peaks of memory
// outside the page cache.
func BenchmarkTenTimesTheInputs(b *testing.B) {
	folder := b.TempDir()
	at := func(name string) string { return filepath.Join(folder, name) }
	built, err := exec.Command("go", "build", "-o", at("millrace"), ".").CombinedOutput()
	require.NoError(b, err, "%s", built)
	succeeds(b, "generate network --neurons 1024 --layers 30 --out %s", at("net.safetensors"))
	succeeds(b, "generate inputs --neurons 1024 --rows 60000 --out %s", at("0.safetensors"))
	succeeds(b, "generate inputs --neurons 1024 --rows 600000 --out %s", at("1.safetensors"))

	best, peak := [2]time.Duration{time.Hour, time.Hour}, [2]int{}
	for b.Loop() {
		for i := range best {
			elapsed, kB := watchMemory(b, exec.Command(at("millrace"), "infer", "--network", at("net.safetensors"),
				"--input", at(fmt.Sprint(i, ".safetensors")), "--categories", at("found.tsv")))
			best[i], peak[i] = min(best[i], elapsed), max(peak[i], kB)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(best[1])/float64(best[0]), "time-ratio")
	b.ReportMetric(float64(peak[1])/float64(peak[0]), "memory-ratio")
	b.ReportMetric(float64(peak[1])/1000, "peak-MB")
}

// watchMemory runs a command and samples its anonymous memory, of which the
// kernel keeps no peak.
func watchMemory(b *testing.B, cmd *exec.Cmd) (elapsed time.Duration, peakKB int) {
	start := time.Now()
	require.NoError(b, cmd.Start())
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for tick := time.Tick(2 * time.Millisecond); ; {
		select {
		case err := <-done:
			require.NoError(b, err)
			return time.Since(start), peakKB
		case <-tick:
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			_, anonymous, _ := bytes.Cut(status, []byte("RssAnon:"))
			var kB int
			_, _ = fmt.Sscan(string(anonymous), &kB) // it stays zero once the process has gone
			peakKB = max(peakKB, kB)
		}
	}
}
