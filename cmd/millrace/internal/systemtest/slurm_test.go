//go:build !race

package systemtest

import (
	"encoding/json"
	"os"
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
	"github.com/millrace-hpc/millrace/internal/job/checkpoint"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// A batchJob is a shipped job file that has been submitted.
type batchJob struct {
	t       *testing.T
	id, log string
}

func submit(t *testing.T, l launch.Launcher, options []string, file string, args ...string) batchJob {
	t.Helper()
	j := batchJob{t: t, log: filepath.Join(t.TempDir(), "log")}
	sbatch := []string{"sbatch", "--parsable", "--chdir", folder, "--output", j.log}
	if l.Name == "mpich" {
		sbatch = append([]string{"env", "SLURM_MPI_TYPE=pmi2"}, sbatch...)
	}
	j.id = strings.TrimSpace(must(t, slices.Concat(sbatch, options, []string{"scripts/" + file}, args)...))
	return j
}

var finished = regexp.MustCompile(`(?s)JobState=(COMPLETED|FAILED|CANCELLED|TIMEOUT) .*? ExitCode=(\d+)`)

// wait returns the job's state and exit status, such as "FAILED 75", and its log.
func (j batchJob) wait(limit time.Duration) (end, log string) {
	j.t.Helper()
	for began := time.Now(); end == ""; time.Sleep(100 * time.Millisecond) {
		if match := finished.FindStringSubmatch(must(j.t, "scontrol", "show", "job", j.id)); match != nil {
			end = match[1] + " " + match[2]
		} else if time.Since(began) > limit {
			end = "still running"
		}
	}
	text, err := os.ReadFile(j.log)
	require.NoError(j.t, err)
	j.t.Logf("%s:\n%s", end, text)
	return end, string(text)
}

func (j batchJob) succeeds() (report job.Report) {
	j.t.Helper()
	end, log := j.wait(patience)
	require.Equal(j.t, "COMPLETED 0", end)
	require.NoError(j.t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^\{.*`).FindString(log)), &report))
	return report
}

// restarts returns how many times the job has been requeued.
func (j batchJob) restarts() int {
	j.t.Helper()
	n, err := strconv.Atoi(regexp.MustCompile(`Restarts=(\d+)`).FindStringSubmatch(must(j.t, "scontrol", "show", "job", j.id))[1])
	require.NoError(j.t, err)
	return n
}

func TestSlurmOfficialAnswer(t *testing.T) {
	t.Parallel()
	args := []string{
		"--network", testenv.Data(t, "challenge/neuron1024.tar.gz"),
		"--input", testenv.Data(t, "challenge/sparse-images-1024.tsv.gz"),
		"--truth", testenv.Data(t, "challenge/neuron1024-l120-categories.tsv"), "--json",
	}
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		report := submit(t, l, []string{"--cpus-per-task=1"}, "infer-cpu.sbatch", args...).succeeds()
		assert.Equal(t, 1812, report.Categories)
		assert.Equal(t, new("match"), report.Truth)
		require.Len(t, report.Stages, 2)
		for i, host := range []string{"node1", "node2"} {
			assert.Equal(t, host, report.Stages[i].Host)
			assert.Contains(t, report.Stages[i].Device, " 1 thread)")
		}
	})
}

func TestSlurmBenchmarks(t *testing.T) {
	t.Parallel()
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		run := func(more ...string) (names []string) {
			end, log := submit(t, l, nil, "bench.sbatch", append(more, "-m", "8:16", "-i", "4", "-x", "1", "--validation", "--json")...).wait(patience)
			assert.Equal(t, "COMPLETED 0", end)
			assert.Regexp(t, `(?m)^1 +node2 +`+library[l.Name], log)
			for _, match := range regexp.MustCompile(`(?m)^\{"benchmark":"(\w+)"`).FindAllStringSubmatch(log, -1) {
				names = append(names, match[1])
			}
			if l.Name == "openmpi" { // which has no windows over TCP, unless it is told to use UCX
				for _, match := range regexp.MustCompile(`(\w+) at 8 bytes: .*OMPI_MCA_osc=ucx`).FindAllStringSubmatch(log, -1) {
					names = append(names, match[1])
				}
				names = slices.Compact(names)
			}
			return names
		}
		all := strings.Fields("latency bw bibw latency_mt mbw_mr barrier bcast reduce allreduce allgather alltoall reduce_scatter " +
			"iallreduce bw_persistent put_latency get_bw")
		assert.ElementsMatch(t, all, run())
		if l.Name == "mpich" { // one MPI is enough to show that the file leaves out what the channel lacks
			assert.ElementsMatch(t, all, append(run("--api", "channel"), "bw_persistent", "put_latency", "get_bw", "iallreduce"))
		}
	})
}

func TestSlurmGPUJobNeverFallsBack(t *testing.T) {
	t.Parallel()
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		end, log := submit(t, l, []string{"--cpus-per-task=1"}, "infer-gpu.sbatch", infer()[1:]...).wait(patience)
		assert.Equal(t, "FAILED 1", end)
		assert.Contains(t, log, "cannot use CUDA")
	})
}

func TestSlurmWarnsAndCancels(t *testing.T) {
	t.Parallel()
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		out, folder := newOutput(t, t.TempDir()), t.TempDir()
		run := func(flag string, options ...string) batchJob {
			return submit(t, l, options, "infer-cpu.sbatch", infer(out.flag(), "--checkpoint", folder, flag)[1:]...)
		}

		j := run("--batch=1", "--no-requeue")
		untilRecording(t, folder)
		must(t, "scancel", "--signal=USR2", j.id)
		until(t, "the job has said where its ranks are", func() bool { return strings.Contains(must(t, "cat", j.log), "where the ranks are:") })
		must(t, "scancel", "--signal=USR1", j.id)
		end, log := j.wait(promptly)
		assert.Equal(t, "FAILED 75", end)
		assert.Equal(t, 1, strings.Count(log, "where the ranks are:"))
		assert.Contains(t, log, "SIGUSR1: stopped early")

		j = run("--batch=1", "--ntasks-per-node=2", "--cpus-per-task=2")
		untilRecording(t, folder)
		must(t, "scancel", j.id)
		end, _ = j.wait(promptly)
		assert.Regexp(t, "^CANCELLED", end)
		assert.Zero(t, j.restarts(), "a cancelled job stays cancelled")
		assert.Empty(t, rankProcesses())
		out.isUntouched()

		assert.True(t, run("--json").succeeds().Resumed)
		out.isRight()
	})
}

// noSteps goes by names, since a step of PMIx outlives its main thread, and so has no program in /proc.
func noSteps() bool {
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	return !slices.ContainsFunc(names, func(path string) bool {
		name, _ := os.ReadFile(path)
		return string(name) == "slurmstepd\n"
	})
}

// requeued waits until the job is back in the queue after some turns, and spares it the
// two minutes that Slurm would hold it there.
func (j batchJob) requeued(turns int) {
	j.t.Helper()
	until(j.t, "the job is requeued", func() bool {
		return j.restarts() == turns && must(j.t, "squeue", "--noheader", "--format=%T", "--jobs", j.id) == "PENDING\n"
	})
	until(j.t, "the nodes have ended its steps", noSteps)
	time.Sleep(time.Second) // a node refuses a job in the second in which it ended it
	must(j.t, "scontrol", "update", "JobId="+j.id, "StartTime=now")
}

func TestSlurmRequeuesUntilDone(t *testing.T) {
	t.Parallel()
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		out, folder := newOutput(t, t.TempDir()), t.TempDir()
		// The GPU file has the same logic, and the later --device counts.
		file, flags := "infer-cpu.sbatch", []string{"--checkpoint", folder, "--stages=1"}
		if l.Name == "mpich" {
			file, flags = "infer-gpu.sbatch", []string{"--checkpoint=" + folder, "--device=cpu"}
		}
		// The first two turns are slow enough to be stopped, and the third is quick.
		home := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(home, "bin"), 0o777))
		wrapper := "#!/bin/sh\nexec \"$" + folderVariable + "/bin/millrace\" \"$@\" --batch=$((SLURM_RESTART_COUNT + 0 < 2 ? 1 : 500))\n"
		require.NoError(t, os.WriteFile(filepath.Join(home, "bin/millrace"), []byte(wrapper), 0o777))
		options := []string{"--chdir", home, "--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=1"}
		j := submit(t, l, options, file, infer(append(flags, out.flag(), "--json")...)[1:]...)
		t.Cleanup(func() { j.wait(0) }) // which shows the log
		for turn, to := range [][]string{nil, {"--batch"}} {
			untilRecording(t, folder)
			must(t, slices.Concat([]string{"scancel", "--signal=USR1"}, to, []string{j.id})...)
			j.requeued(turn + 1)
			out.isUntouched()
		}
		assert.True(t, j.succeeds().Resumed)
		assert.Equal(t, 2, j.restarts())
		_, log := j.wait(promptly)
		assert.Equal(t, 2, strings.Count(log, "SIGUSR1: stopped early"), "the log has every turn")
		out.isRight()
	})
}

// A job whose turns are too short to record a row would otherwise be requeued for ever.
func TestSlurmGivesUpWithoutProgress(t *testing.T) {
	within(t, slurm, func() {
		folder, pipe := t.TempDir(), filepath.Join(t.TempDir(), "inputs")
		must(t, append([]string{shared("bin/millrace")}, infer("--checkpoint", folder)...)...)
		require.NoError(t, os.Truncate(filepath.Join(folder, checkpoint.FileName), int64(headerSize(t, folder))))
		require.NoError(t, syscall.Mkfifo(pipe, 0o600))
		j := submit(t, alone, []string{"--nodes=1"}, "infer-cpu.sbatch", inferFrom(pipe, "--checkpoint", folder, "--categories", pipe+".tsv")[1:]...)

		// The warning comes while the job is still waiting for its inputs.
		writer := untilReading(t, pipe)
		signalRanks(t, syscall.SIGUSR1)
		must(t, "cp", shared("inputs.safetensors"), pipe)
		require.NoError(t, writer.Close())
		end, log := j.wait(patience)
		assert.Equal(t, "FAILED 75", end)
		assert.Contains(t, log, "This turn recorded no rows")
	})
}

// headerSize returns the bytes of a checkpoint's two lines of text.
func headerSize(t *testing.T, folder string) int {
	t.Helper()
	stored, err := os.ReadFile(filepath.Join(folder, checkpoint.FileName))
	require.NoError(t, err)
	lines := strings.SplitAfterN(string(stored), "\n", 3)
	return len(lines[0]) + len(lines[1])
}
