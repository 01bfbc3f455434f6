//go:build !race

package systemtest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

const exitResume = 75

// recorded returns the bytes of a checkpoint's log and parts.
func recorded(folder string) (size int64) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

// untilRecording waits until a checkpoint has grown by some hundreds of rows.
func untilRecording(t *testing.T, folder string) {
	t.Helper()
	size := recorded(folder)
	until(t, "the checkpoint grows", func() bool { return recorded(folder) > size+1<<18 })
}

// stopAndResume takes one job through each way of stopping, on different ranks each time.
func stopAndResume(t *testing.T, l launch.Launcher) {
	t.Helper()
	out, folder := newOutput(t, t.TempDir()), t.TempDir()
	run := func(ranks int, more ...string) *launched {
		return start(t, l, ranks, infer(append(more, out.flag(), "--checkpoint", folder)...)...)
	}

	j := run(3, "--batch=1", timeoutFlag)
	untilRecording(t, folder)
	signalRanks(t, syscall.SIGSTOP) // as when a scheduler suspends the job, which is no death
	start(t, alone, 1, infer("--checkpoint", folder)...).fails("in use by another job")
	time.Sleep(3 * timeout / 2)
	signalRanks(t, syscall.SIGCONT)
	untilRecording(t, folder)
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGUSR1))
	assert.Equal(t, exitResume, j.wait(promptly))
	assert.Regexp(t, `SIGUSR1: stopped early, with \d+ of 40000 rows in .*; run the same command again`, j.log.String())

	j = run(2, "--batch=2", "--threads=2")
	untilRecording(t, folder)
	signalRanks(t, syscall.SIGTERM)
	assert.Equal(t, exitResume, j.wait(promptly))
	assert.Contains(t, j.log.String(), "stopped by SIGTERM, with the finished rows in "+folder)

	j = run(4, "--batch=1", "--stages=2")
	untilRecording(t, folder)
	signalRanks(t, syscall.SIGKILL)
	assert.NotZero(t, j.wait(promptly))
	out.isUntouched()

	report := run(2, "--json").succeeds()
	assert.True(t, report.Resumed && report.ResumedRows < rows, "resumed %d rows", report.ResumedRows)
	assert.Nil(t, report.EdgesPerSecond)
	out.isRight()
}

func TestStopAndResume(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, stopAndResume)
	t.Run("alone", func(t *testing.T) { within(t, oneHost, func() { stopAndResume(t, alone) }) })
}

func TestWarningToOneRank(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		j, out := midRun(t, l, "--checkpoint", t.TempDir())
		signalRank(t, 2, syscall.SIGUSR1)
		assert.Equal(t, exitResume, j.wait(promptly))
		out.isUntouched()
	})
}

func TestCheckpointBelongsToOneRun(t *testing.T) {
	t.Parallel()
	require.NoError(t, prepare())
	scratch := t.TempDir()
	inputs := func(name, seed string) string {
		path := filepath.Join(scratch, name)
		must(t, shared("bin/millrace"), "generate", "inputs", "--neurons=256", "--rows=300", "--seed", seed, "--out", path)
		return path
	}
	common := []string{"--checkpoint", t.TempDir(), "--json"}
	args := inferFrom(inputs("a.safetensors", "1"), common...)
	run := func(more ...string) *launched { return start(t, alone, 1, slices.Concat(args, more)...) }

	first := run().succeeds()
	assert.False(t, first.Resumed)
	for flag, complaint := range map[string]string{
		"--layers=23":    "made with another network",
		"--bias=-0.01":   "made with another network",
		"--cap=1":        "made with another network",
		"--precision=64": "--precision 32",
		"--fold":         "made with --fold=false",
		"--output=" + filepath.Join(scratch, "out.npy"): "holds categories only",
		"--repeat=2": "can't go with --checkpoint",
	} {
		run(flag).fails(complaint)
	}
	start(t, alone, 1, inferFrom(inputs("b.safetensors", "2"), common...)...).fails("made with other inputs;")
	if !strings.Contains(first.Stages[0].Device, "portable") {
		startProgram(t, alone, 1, "env", append([]string{"MILLRACE_CPU_KERNEL=portable", shared("bin/millrace")}, args...)...).
			fails("made with assembly or CUDA kernels")
	}

	again := start(t, alone, 1, inferFrom(inputs("a.npy", "1"), common...)...).succeeds()
	assert.Equal(t, 300, again.ResumedRows, "the same inputs in another format")
	assert.Equal(t, first.Categories, again.Categories)
}
