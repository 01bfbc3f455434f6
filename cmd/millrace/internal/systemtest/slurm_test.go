//go:build !race

package systemtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/job"
	"github.com/millrace-hpc/millrace/internal/launch"
	"github.com/millrace-hpc/millrace/internal/testenv"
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
		end, log := submit(t, l, nil, "bench.sbatch", "-m", "8:16", "-i", "4", "-x", "1", "--validation", "--json").wait(patience)
		assert.Equal(t, "COMPLETED 0", end)
		assert.Regexp(t, `(?m)^1 +node2 +`+library[l.Name], log)
		assert.Len(t, regexp.MustCompile(`(?m)^\{`).FindAllString(log, -1), 11, "one result for each benchmark")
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

		j := run("--batch=1")
		untilRecording(t, folder)
		must(t, "scancel", "--signal=USR1", j.id)
		end, log := j.wait(promptly)
		assert.Equal(t, "FAILED 75", end)
		assert.Contains(t, log, "SIGUSR1: stopped early")

		j = run("--batch=1", "--ntasks-per-node=2", "--cpus-per-task=2")
		untilRecording(t, folder)
		must(t, "scancel", j.id)
		end, _ = j.wait(promptly)
		assert.Regexp(t, "^CANCELLED", end)
		assert.Empty(t, rankProcesses())
		out.isUntouched()

		assert.True(t, run("--json").succeeds().Resumed)
		out.isRight()
	})
}
