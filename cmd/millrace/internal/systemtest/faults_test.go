//go:build !race

package systemtest

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

const timeout = 2 * time.Second

var timeoutFlag = fmt.Sprint("--timeout=", timeout)

// midRun returns a job of three ranks that has written part of its output.
func midRun(t *testing.T, l launch.Launcher, more ...string) (*launched, output) {
	t.Helper()
	out := newOutput(t, t.TempDir())
	j := start(t, l, 3, infer(append(more, out.flag(), "--batch=1")...)...)
	out.untilWritten()
	return j, out
}

func TestKilledRank(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		j, out := midRun(t, l)
		signalRank(t, 1, syscall.SIGKILL)
		j.fails("signal 9")
		out.isUntouched()
	})
}

func stopRank(t *testing.T, l launch.Launcher, rank int, host string) {
	t.Helper()
	j, out := midRun(t, l, timeoutFlag)
	signalRank(t, rank, syscall.SIGSTOP)
	time.Sleep(timeout)
	j.fails(fmt.Sprintf("rank %d on %s has given no sign of life for 2s", rank, host))
	out.isUntouched()
}

func TestStoppedRank(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) { stopRank(t, l, 0, "host1") })
}

func TestStoppedRankOnAnotherHost(t *testing.T) {
	t.Parallel()
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) { stopRank(t, l, 1, "host2") })
}

func TestStoppedRankOfAUsersProgram(t *testing.T) {
	t.Parallel()
	for rank, script := range []string{oneHost, twoHosts} {
		t.Run(fmt.Sprint("rank", rank), func(t *testing.T) {
			t.Parallel()
			eachMPI(t, script, func(t *testing.T, l launch.Launcher) {
				running := filepath.Join(t.TempDir(), "running")
				j := startProgram(t, l, 3, shared("watched/millrace"), running)
				until(t, "results come", func() bool { return syscall.Access(running, syscall.F_OK) == nil })
				signalRank(t, rank, syscall.SIGSTOP)
				time.Sleep(timeout)
				j.fails(fmt.Sprintf("rank %d on host%d has given no sign of life for 2s.*Options.RankTimeout", rank, rank+1))
			}, prepareWatched)
		})
	}
}

func TestPanicInOneStage(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		out := newOutput(t, t.TempDir())
		l.Env = append(l.Env[:len(l.Env):len(l.Env)], "FAULT=panic")
		j := startProgram(t, l, 3, shared("bin/faulty"), infer(out.flag())...)
		j.fails(`rank \d.*panic.*a planted fault`)
		out.isUntouched()
	}, prepareFaulty)
}

func TestSlowStageIsNotDead(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		out := newOutput(t, t.TempDir())
		l.Env = append(l.Env[:len(l.Env):len(l.Env)], fmt.Sprint("FAULT=", 3*timeout/2))
		report := startProgram(t, l, 3, shared("bin/faulty"), infer(out.flag(), timeoutFlag, "--json")...).succeeds()
		assert.Greater(t, report.InferSeconds, (3 * timeout / 2).Seconds())
		out.isRight()
	}, prepareFaulty)
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		disk := t.TempDir()
		require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=12m"))
		t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })

		full := newOutput(t, disk)
		start(t, l, 3, infer(full.flag())...).fails("out.npy.*no space left on device")
		full.isUntouched()

		// A checkpoint that filled its disk is still good once there is room.
		out := newOutput(t, t.TempDir())
		args := infer(out.flag(), "--checkpoint", disk, "--json")
		start(t, l, 3, args...).fails("checkpoint.*no space left on device")
		out.isUntouched()
		require.NoError(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, "size=100m"))
		assert.True(t, start(t, l, 3, args...).succeeds().Resumed)
		out.isRight()
	})
}

func TestUnwritableOutputIsFoundBeforeTheWork(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		disk := t.TempDir()
		require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", syscall.MS_RDONLY, ""))
		t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
		// Reading these inputs would take for ever.
		never := filepath.Join(t.TempDir(), "inputs.tsv")
		require.NoError(t, syscall.Mkfifo(never, 0o644))
		for _, flag := range []string{"--output", "--checkpoint"} {
			start(t, l, 3, infer("--input", never, flag, filepath.Join(disk, "out.npy"))...).fails("out.npy: read-only file system")
		}
	})
}

func interrupt(t *testing.T, l launch.Launcher) {
	t.Helper()
	j, out := midRun(t, l)
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGINT))
	j.fails("stopped by SIG(INT|TERM)") // Open MPI's launcher passes on the one as the other
	out.isUntouched()
}

func TestCtrlC(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, interrupt)
	t.Run("alone", func(t *testing.T) { within(t, oneHost, func() { interrupt(t, alone) }) })
}

// MPICH's mpirun is surest to lose the status of a rank that is alone on its host.
func TestASignalledLauncherKeepsTheStatus(t *testing.T) {
	t.Parallel()
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
		for _, ranks := range []int{1, 2} {
			folder := t.TempDir()
			j := start(t, l, ranks, infer("--batch=1", "--checkpoint", folder)...)
			untilRecording(t, folder)
			require.NoError(t, j.cmd.Process.Signal(syscall.SIGUSR1))
			assert.Equal(t, exitResume, j.wait(promptly), "%d ranks", ranks)
		}
	})
}

func TestCtrlCOfARankThatWaitsForItsInputs(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		pipe := filepath.Join(t.TempDir(), "inputs.tsv")
		require.NoError(t, syscall.Mkfifo(pipe, 0o600))
		j := start(t, l, 1, inferFrom(pipe)...)
		writer := untilReading(t, pipe)
		t.Cleanup(func() { assert.NoError(t, writer.Close()) })
		require.NoError(t, j.cmd.Process.Signal(syscall.SIGINT))
		assert.NotZero(t, j.wait(promptly))
	})
}

func TestRanksThatDisagreeRefuseToRun(t *testing.T) {
	t.Parallel()
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		other := filepath.Join(t.TempDir(), "network.safetensors")
		must(t, shared("bin/millrace"), "generate", "network", "--neurons=256", "--layers=24", "--pattern=random", "--seed=2", "--out", other)
		for flag, complaint := range map[string]string{
			"--network=" + other: "ranks must agree on the network",
			"--bias=-1":          `ranks must agree on --bias, but rank 0 has none and rank 1 has "-1"`,
		} {
			start(t, l, 1, append(infer(":", "-n", "1", shared("bin/millrace")), infer(flag)...)...).fails(complaint)
		}
	})
}
