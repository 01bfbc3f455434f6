//go:build !race

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// underLauncher runs the command on some ranks, and returns all that was printed.
func underLauncher(t *testing.T, l launch.Launcher, ranks int, args ...string) (string, *os.ProcessState) {
	t.Helper()
	program, err := exec.LookPath("millrace")
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := l.Command(ctx, ranks, program, args...)
	printed, _ := cmd.CombinedOutput()
	require.NoError(t, ctx.Err(), "%s", printed)
	return string(printed), cmd.ProcessState
}

func TestOfficialAnswer(t *testing.T) {
	archive, folder := testenv.Data(t, "challenge/neuron1024.tar.gz"), t.TempDir()
	require.NoError(t, exec.Command("tar", "-C", folder, "-xzf", archive).Run())
	official := func(network string, more ...string) []string {
		return append([]string{
			"infer", "--network", network, "--input", testenv.Data(t, "challenge/sparse-images-1024.tsv.gz"),
			"--truth", testenv.Data(t, "challenge/neuron1024-l120-categories.tsv"),
		}, more...)
	}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		for _, args := range [][]string{official(folder + "/neuron1024/"), official(archive, "--fold", "--stages", "2")} {
			require.NoError(t, launch.ForgetOwnPeak())
			printed, end := underLauncher(t, l, 4, args...)
			require.True(t, end.Success(), printed)
			require.Equal(t, 1, strings.Count(printed, "1812, which match the truth"), printed)
			require.Less(t, launch.PeakMemory(end), int64(400e6), "bytes in the largest rank")
		}
	})
}

// TestBadInputEndsEveryRank damages what only the last rank reads, or only the first.
func TestBadInputEndsEveryRank(t *testing.T) {
	replace := func(old, text string) func([]byte) []byte {
		return func(b []byte) []byte { return []byte(strings.Replace(string(b), old, text, 1)) }
	}
	dropLine := func(b []byte) []byte { return b[strings.Index(string(b), "\n")+1:] }
	cases := []struct {
		name, file string
		damage     func([]byte) []byte // nil removes the file
		flag       string
		status     int
		want       string
	}{
		{"a gap in the layers", "net/n32-l5.tsv", nil, "", 1, "layer 5 is missing"},
		{"a missing last layer", "net/n32-l6.tsv", nil, "", 1, "network.json"},
		{"an incomplete line", "net/n32-l6.tsv", replace("\n2\t1\t6.250000e-02", "\n2\t1"), "", 1, "n32-l6.tsv:2: "},
		{"an index out of range", "net/n32-l6.tsv", replace("\n2\t1\t", "\n2\t33\t"), "", 1, "n32-l6.tsv:2: column 33 is outside 1..32"},
		{"a NaN", "net/n32-l6.tsv", replace("\n2\t1\t6.250000e-02", "\n2\t1\tNaN"), "", 1, "n32-l6.tsv:2: "},
		{"an edge too few", "net/n32-l6.tsv", dropLine, "", 1, "1023"},
		{"inputs cut short", "in.tsv.gz", func(b []byte) []byte { return b[:len(b)/2] }, "", 1, "in.tsv.gz"},
		{"a wrong flag", "", nil, "--bogus", 2, "unknown flag: --bogus"},
		{"ranks under a launcher", "", nil, "--ranks=2", 2, "--ranks is for runs with no launcher"},
		{"a wrong answer", "truth.tsv", dropLine, "", 3, "the categories differ"},
	}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				folder := t.TempDir()
				in := func(name string) string { return filepath.Join(folder, name) }
				succeeds(t, "generate network --neurons 32 --layers 6 --bias 0 --out %s", in("net"))
				succeeds(t, "generate inputs --neurons 32 --rows 500 --out %s", in("in.tsv.gz"))
				succeeds(t, "infer --network %s --input %s --categories %s", in("net"), in("in.tsv.gz"), in("truth.tsv"))
				if c.damage != nil {
					contents, err := os.ReadFile(in(c.file))
					require.NoError(t, err)
					require.NoError(t, os.WriteFile(in(c.file), c.damage(contents), 0o600))
				} else if c.file != "" {
					require.NoError(t, os.Remove(in(c.file)))
				}

				args := []string{"infer", "--network", in("net"), "--input", in("in.tsv.gz"), "--truth", in("truth.tsv"), "--output", in("out.npy")}
				printed, end := underLauncher(t, l, 3, append(args, strings.Fields(c.flag)...)...)
				require.Equal(t, c.status, end.ExitCode(), printed)
				require.Equal(t, 1, strings.Count(printed, "millrace: "), printed)
				require.Contains(t, printed, c.want)
				if c.status != exitDiffers {
					require.NoFileExists(t, in("out.npy"))
				}
			})
		}
	})
}
