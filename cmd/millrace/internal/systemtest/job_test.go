//go:build !race

package systemtest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/job"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

const (
	// promptly is how soon a job must end after a fault.
	promptly = 10 * time.Second
	// patience is for all that is only meant not to hang.
	patience = 2 * time.Minute
)

// A launched job is a run of the command, with or without a launcher.
type launched struct {
	t           *testing.T
	cmd         *exec.Cmd
	report, log bytes.Buffer
	ended       chan struct{}
}

// alone stands for no launcher.
var alone launch.Launcher

func start(t *testing.T, l launch.Launcher, ranks int, args ...string) *launched {
	t.Helper()
	return startProgram(t, l, ranks, shared("bin/millrace"), args...)
}

func startProgram(t *testing.T, l launch.Launcher, ranks int, program string, args ...string) *launched {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	j := &launched{t: t, cmd: exec.CommandContext(ctx, program, args...), ended: make(chan struct{})}
	if l.Installed() {
		j.cmd = l.Command(ctx, ranks, program, args...)
	} else if ranks > 1 {
		j.cmd.Args = append(j.cmd.Args, fmt.Sprint("--ranks=", ranks))
	}
	j.cmd.Stdout, j.cmd.Stderr = &j.report, &j.log
	require.NoError(t, launch.ForgetOwnPeak())
	require.NoError(t, j.cmd.Start())
	go func() {
		defer cancel()
		_ = j.cmd.Wait() // wait reads the status
		close(j.ended)
	}()
	return j
}

// wait returns the exit status, which must come within the limit.
func (j *launched) wait(limit time.Duration) int {
	j.t.Helper()
	began := time.Now()
	<-j.ended
	took := time.Since(began)
	j.t.Logf("%s after %.1f s:\n%s", j.cmd.ProcessState, took.Seconds(), &j.log)
	require.Less(j.t, took, limit)
	return j.cmd.ProcessState.ExitCode()
}

// fails requires a prompt failure whose log matches the pattern.
func (j *launched) fails(pattern string) {
	j.t.Helper()
	assert.NotZero(j.t, j.wait(promptly))
	assert.Regexp(j.t, pattern, j.log.String()+j.report.String()) // MPICH's launcher complains to stdout
}

// succeeds returns the report of a job that was given --json.
func (j *launched) succeeds() (report job.Report) {
	j.t.Helper()
	require.Zero(j.t, j.wait(patience))
	require.NoError(j.t, json.Unmarshal(j.report.Bytes(), &report), &j.report)
	return report
}

func until(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for began := time.Now(); !happened(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(began), patience/2, "waiting until %s", what)
	}
}

// untilReading waits until some process has opened a named pipe to read it, and
// returns the other end. The reader waits for data for as long as that stays open.
func untilReading(t *testing.T, pipe string) (writer *os.File) {
	t.Helper()
	until(t, "the job opens "+pipe, func() bool {
		writer, _ = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0) // fails while there is no reader
		return writer != nil
	})
	return writer
}

// untilWriting waits until some process has written to a file in the folder,
// which need not have a name yet.
func untilWriting(t *testing.T, folder string) {
	t.Helper()
	until(t, "the job writes to "+folder, func() bool {
		open, _ := filepath.Glob("/proc/[0-9]*/fd/*")
		return slices.ContainsFunc(open, func(fd string) bool {
			if path, _ := os.Readlink(fd); filepath.Dir(path) != folder {
				return false
			}
			info, err := os.Stat(fd)
			return err == nil && info.Size() > 1<<16
		})
	})
}

// processes returns the command name of each live process. There are only the
// test's own in its namespace.
func processes() map[int]string {
	live := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/exe")
	for _, path := range paths {
		if program, err := os.Readlink(path); err == nil {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			live[pid] = filepath.Base(program)
		}
	}
	return live
}

var rankVariable = regexp.MustCompile("\x00(?:OMPI_COMM_WORLD_RANK|PMI_RANK)=(\\d+)")

// rankProcesses returns the process of each rank. With no launcher there is one.
func rankProcesses() map[int]int {
	pids := map[int]int{}
	for pid, name := range processes() {
		if name == "millrace" {
			environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
			rank := 0
			if match := rankVariable.FindSubmatch(append([]byte{0}, environment...)); match != nil {
				rank, _ = strconv.Atoi(string(match[1]))
			}
			pids[rank] = pid
		}
	}
	return pids
}

func signalRank(t *testing.T, rank int, signal syscall.Signal) {
	t.Helper()
	require.True(t, inside, "only the test's own processes may be signalled")
	pid, found := rankProcesses()[rank]
	require.True(t, found, "rank %d is not running", rank)
	require.NoError(t, syscall.Kill(pid, signal))
}

func signalRanks(t *testing.T, signal syscall.Signal) {
	t.Helper()
	require.True(t, inside, "only the test's own processes may be signalled")
	for _, pid := range rankProcesses() {
		_ = syscall.Kill(pid, signal) // the first rank's end may have ended this one
	}
}

// leftovers lists the processes, and the shared memory of every host.
func leftovers(t *testing.T) (found []string) {
	t.Helper()
	for pid, name := range processes() {
		found = append(found, fmt.Sprintf("process %d (%s)", pid, name))
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/root/dev/shm/*", pid))
		found = append(found, files...)
	}
	segments, err := os.ReadFile("/proc/sysvipc/shm")
	require.NoError(t, err)
	return append(found, strings.Split(string(segments), "\n")...)
}

func requireNothingNew(t *testing.T, before []string) {
	t.Helper()
	// A launcher may return a moment before its helpers have gone.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Empty(c, slices.DeleteFunc(leftovers(t), func(s string) bool { return slices.Contains(before, s) }))
	}, promptly, 20*time.Millisecond)
}

// An output is a file that holds an older result, alone in its folder.
type output struct {
	t    *testing.T
	path string
}

const olderResult = "an older result"

func newOutput(t *testing.T, folder string) output {
	t.Helper()
	o := output{t, filepath.Join(folder, "out.npy")}
	require.NoError(t, os.WriteFile(o.path, []byte(olderResult), 0o644))
	return o
}

func (o output) flag() string { return "--output=" + o.path }

func (o output) untilWritten() { untilWriting(o.t, filepath.Dir(o.path)) }

func (o output) isUntouched() {
	o.t.Helper()
	o.holds([]byte(olderResult))
}

func (o output) isRight() {
	o.t.Helper()
	right, err := os.ReadFile(shared("right.npy"))
	require.NoError(o.t, err)
	o.holds(right)
}

func (o output) holds(want []byte) {
	o.t.Helper()
	got, err := os.ReadFile(o.path)
	require.NoError(o.t, err)
	assert.True(o.t, bytes.Equal(want, got), "the output's %d bytes are not the %d wanted", len(got), len(want))
	entries, err := os.ReadDir(filepath.Dir(o.path))
	require.NoError(o.t, err)
	assert.Len(o.t, entries, 1, "files beside the output")
}
