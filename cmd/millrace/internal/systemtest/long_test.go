//go:build long && !race

package systemtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// killAtRandom starts a job again and again, on random ranks, threads and batches,
// and kills a rank at a random moment: in start-up, replay, the run or the commit.
// Whenever the job gets to its end, its files must be those of an unbroken run.
func killAtRandom(t *testing.T, l launch.Launcher, kills int, more ...string) {
	t.Helper()
	random := rand.New(rand.NewPCG(uint64(kills), uint64(len(l.Name))))
	names := []string{"output.npy", "categories.tsv", "predictions.tsv"}
	args := func(folder string) []string {
		return infer(append(more, "--output", filepath.Join(folder, names[0]),
			"--categories", filepath.Join(folder, names[1]), "--predictions", filepath.Join(folder, names[2]))...)
	}
	right := t.TempDir()
	require.Zero(t, start(t, alone, 1, args(right)...).wait(patience))

	for resumed := 0; kills > 0; resumed = 0 {
		folder := t.TempDir()
		for finished := false; !finished; {
			ranks, batch := 1+random.IntN(4), 1024
			if kills > 0 {
				batch = 1 + random.IntN(1<<random.IntN(9))
			}
			j := start(t, l, ranks, append(args(folder), "--checkpoint", folder,
				fmt.Sprint("--batch=", batch), fmt.Sprint("--threads=", 1+random.IntN(3)), fmt.Sprint("--stages=", 1+random.IntN(ranks)))...)
			select {
			case <-j.ended:
			case <-time.After(time.Duration(random.Int64N(int64(800 * time.Millisecond)))):
			}
			killed := false
			if pids := rankProcesses(); kills > 0 && len(pids) > 0 {
				pid, started := pids[random.IntN(len(pids))]
				killed = started && syscall.Kill(pid, syscall.SIGKILL) == nil
			}
			if killed && l.Name == "openmpi" {
				endLauncherLeftAlone(t, j)
			}
			if finished = j.wait(patience) == 0; !finished {
				require.True(t, killed, "the job failed by itself")
				kills, resumed = kills-1, resumed+1
				until(t, "every rank has gone", func() bool { return len(rankProcesses()) == 0 })
			}
			for _, name := range names {
				if _, err := os.Stat(filepath.Join(folder, name)); err == nil || finished {
					must(t, "cmp", filepath.Join(right, name), filepath.Join(folder, name))
				}
			}
		}
		t.Logf("the same bytes after %d kills", resumed)
		require.NoError(t, os.RemoveAll(folder))
	}
}

// There are 60 kills in all.
// endLauncherLeftAlone kills a launcher that outlives all of its ranks. If a rank dies while it connects,
// Open MPI 4's mpirun can deadlock in PMIx_server_finalize, even when the ranks are a C program.
func endLauncherLeftAlone(t *testing.T, j *launched) {
	t.Helper()
	until(t, "every rank has gone", func() bool { return len(rankProcesses()) == 0 })
	select {
	case <-j.ended:
	case <-time.After(promptly):
		require.Empty(t, rankProcesses())
		t.Log("the launcher has outlived its ranks")
		_ = j.cmd.Process.Kill() // it may have just ended
	}
}

func TestLongRandomKills(t *testing.T) {
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		killAtRandom(t, l, 15)
		// MPI itself leaves files there if it is killed while it starts.
		must(t, "find", "/dev/shm", "-mindepth", "1", "-delete")
	})
	t.Run("alone", func(t *testing.T) { within(t, oneHost, func() { killAtRandom(t, alone, 20) }) })
	t.Run("folded", func(t *testing.T) { within(t, oneHost, func() { killAtRandom(t, alone, 10, "--fold") }) })
}

// Slurm looks at time limits every 30 seconds, and at its first look this job is
// within two minutes of its own.
func TestLongSlurmTimeLimit(t *testing.T) {
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		network := filepath.Join(t.TempDir(), "deep.safetensors")
		must(t, shared("bin/millrace"), "generate", "network", "--neurons=256", "--layers=4000", "--pattern=random", "--out", network)
		args := infer("--network", network, "--batch=1", "--checkpoint", t.TempDir())[1:]
		j := submit(t, l, []string{"--time=2", "--cpus-per-task=1"}, "infer-cpu.sbatch", args...)
		// Slurm must warn the job in its second turn too.
		j.requeued(1)
		until(t, "the second turn ends", func() bool { return j.restarts() == 2 && noSteps() })
		must(t, "scancel", j.id)
		_, log := j.wait(patience)
		assert.Equal(t, 2, strings.Count(log, "SIGUSR1: stopped early"))
	})
}

func TestLongRankThatNeverStarts(t *testing.T) {
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		j := start(t, l, 1, infer("--timeout=1s", ":", "-n", "1", "sleep", "600")...)
		assert.NotZero(t, j.wait(11*time.Second+promptly))
		assert.Contains(t, j.log.String(), "a rank on host1 has waited 11s for the others to start")
	})
}

func TestLongHostIsCutOff(t *testing.T) {
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
		j, out := midRun(t, l, timeoutFlag)
		must(t, "ip", "link", "set", "eth0", "down")
		cut := time.Now()
		until(t, "every rank has gone", func() bool { return len(rankProcesses()) == 0 })
		assert.Less(t, time.Since(cut), timeout+promptly)
		// Open MPI's launcher goes on waiting for its daemon on the other host.
		must(t, "ip", "link", "set", "eth0", "up")
		assert.NotZero(t, j.wait(patience/2))
		assert.Contains(t, j.log.String(), "rank 1 on host2 has given no sign of life")
		out.isUntouched()
	})
}
