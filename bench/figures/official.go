package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// official runs the challenge's own files.
func official(ctx context.Context, s *session) error {
	if err := needData(officialLayers, officialInputs, officialTruth); err != nil {
		return err
	}
	folder, inputs := s.scratchFile("neuron1024"), dataFile(officialInputs)
	if _, err := output(exec.CommandContext(ctx, "tar", "-C", s.scratch, "-xzf", dataFile(officialLayers))); err != nil {
		return err
	}
	once := []string{"infer", "--network", folder, "--input", inputs, "--truth", dataFile(officialTruth)}
	with := func(more ...string) []string {
		return slices.Concat(once, []string{"--repeat", fmt.Sprint(s.scaled(3))}, more)
	}

	plain, cold := ours("Millrace, every edge", with()...), ours("Its first run in a process", once...)
	folded := ours("With `--fold`", with("--fold")...)
	others := []*contender{cold, folded, ours("With `--precision 64`", with("--precision", "64")...)}
	if i := slices.IndexFunc(launch.All(), launch.Launcher.Installed); i >= 0 {
		l := launch.All()[i]
		for _, layout := range []struct{ name, stages string }{{"two stages", "2"}, {"two copies (`--stages 1`)", "1"}} {
			name := fmt.Sprintf("Two %s ranks of one thread, as %s", mpiTitles[l.Name], layout.name)
			others = append(others, launched(name, 1, func(ctx context.Context) *exec.Cmd {
				return l.Command(ctx, threads, millrace, with("--device", "cpu", "--threads", "1", "--stages", layout.stages, "--json")...)
			}))
		}
	}
	graphBLAS := s.peer("GraphBLAS", "graphblas", folder, "1024", fmt.Sprint(layers), "-0.3", "32", inputs, "60000").slow()
	if err := s.raceOnFiles(ctx, folder, inputs, plain, append(others, graphBLAS)...); err != nil {
		return err
	}
	s.compare("process", "Whole process, from the text files", "Seconds", process, &contender{name: "Millrace", results: cold.results}, graphBLAS)
	if graphBLAS.results != nil {
		s.headline("Sparse DNN Graph Challenge, 1024 × 120, every edge", title(graphBLAS), speedup(plain, graphBLAS))
		s.headline("The same with `--fold`, which computes identical neurons and rows once", title(graphBLAS), speedup(folded, graphBLAS))
	}
	return nil
}
