package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/millrace-hpc/millrace/internal/launch"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

const layers = 120

func peak() *contender { return program("peak", peers+"peak") }

// ours runs the command on one rank that has all the threads.
func ours(name string, args ...string) *contender {
	return program(name, slices.Concat([]string{millrace}, args, []string{"--device", "cpu", "--threads", fmt.Sprint(threads), "--json"})...)
}

// official runs the challenge's own files.
func (s *session) official(ctx context.Context) error {
	folder, inputs := s.scratchFile("neuron1024"), s.dataFile("challenge/sparse-images-1024.tsv.gz")
	if _, err := output(exec.CommandContext(ctx, "tar", "-C", s.scratch, "-xzf", s.dataFile("challenge/neuron1024.tar.gz"))); err != nil {
		return err
	}
	once := []string{"infer", "--network", folder, "--input", inputs, "--truth", s.dataFile("challenge/neuron1024-l120-categories.tsv")}
	with := func(more ...string) []string { return slices.Concat(once, []string{"--repeat", "7"}, more) }

	graphBLAS := program("GraphBLAS", peers+"graphblas", folder, "1024", fmt.Sprint(layers), "-0.3", "32", inputs, "60000")
	cold, plain, folded, top := ours("Millrace, one run", once...), ours("Millrace", with()...), ours("Millrace --fold", with("--fold")...), peak()
	var pairs []*contender
	for _, l := range launch.All() {
		if l.Installed() {
			for _, stages := range []string{"2", "1"} {
				pairs = append(pairs, launched(fmt.Sprintf("two ranks, %s, --stages %s", l.Name, stages), func(ctx context.Context) *exec.Cmd {
					return l.Command(ctx, threads, millrace, with("--device", "cpu", "--threads", "1", "--stages", stages, "--json")...)
				}))
			}
		}
	}
	all := slices.Concat([]*contender{graphBLAS, cold, folded, ours("Millrace --precision 64", with("--precision", "64")...), plain}, pairs)
	if err := s.race(ctx, "Official 1024 × 120", append(all, top)...); err != nil {
		return err
	}
	work, err := workOfFiles(ctx, folder, inputs, plain.results[0].Categories)
	if err != nil {
		return err
	}
	printRatio("against GraphBLAS", graphBLAS.seconds()/plain.seconds())
	printRatio("against GraphBLAS, folded", graphBLAS.seconds()/folded.seconds())
	printRatio(fmt.Sprintf("whole process (%.2f s and %.2f s)", cold.process(), graphBLAS.process()), graphBLAS.process()/cold.process())
	for _, pair := range pairs {
		printRatio("speed of "+pair.name, plain.seconds()/pair.seconds())
	}
	printShare(work, plain, top)
	return agree(all...)
}

// unstructured runs a random network, in which no row dies and nothing folds.
func (s *session) unstructured(ctx context.Context) error {
	const neurons, rows = 1024, 6400
	folder, inputs := s.scratchFile("random"), s.scratchFile("random.tsv")
	network, err := generate.Random(neurons, layers, 1)
	if err != nil {
		return err
	}
	made, err := generate.Inputs[float32](rows, neurons, 1)
	if err != nil {
		return err
	}
	if err := files.WriteNetwork(ctx, folder, network); err != nil {
		return err
	}
	if err := files.WriteInputs(ctx, inputs, made); err != nil {
		return err
	}

	args := []string{"infer", "--network", folder, "--input", inputs, "--repeat", "3"}
	plain, folded, top := ours("Millrace", args...), ours("Millrace --fold", append(args, "--fold")...), peak()
	all := []*contender{plain, folded}
	if _, err := os.Stat(peers + "mkl"); err == nil {
		all = append(all, program("MKL", peers+"mkl", folder, fmt.Sprint(neurons), fmt.Sprint(layers),
			fmt.Sprint(network.Bias), fmt.Sprint(network.Cap), inputs, fmt.Sprint(rows)))
	}
	if err := s.race(ctx, fmt.Sprintf("Random %d × %d, %d inputs", neurons, layers, rows), append(all, top)...); err != nil {
		return err
	}
	work, err := liveWork(ctx, network, made, plain.results[0].Categories)
	if err != nil {
		return err
	}
	printRatio("time with --fold", folded.seconds()/plain.seconds())
	for _, peer := range all[2:] {
		printRatio("against "+peer.name, peer.seconds()/plain.seconds())
	}
	printShare(work, plain, top)
	return agree(all...)
}

// wide runs the challenge's other widths, which takes minutes, and 6 GB of disk.
func (s *session) wide(ctx context.Context) error {
	network, inputs := s.scratchFile("network.safetensors"), s.scratchFile("inputs.safetensors")
	for _, neurons := range []string{"4096", "16384", "65536"} {
		for _, args := range [][]string{
			{"generate", "network", "--neurons", neurons, "--layers", fmt.Sprint(layers), "--out", network},
			{"generate", "inputs", "--neurons", neurons, "--mnist", s.dataFile("mnist/train-images-idx3-ubyte.gz"), "--out", inputs},
		} {
			if _, err := output(exec.CommandContext(ctx, millrace, args...)); err != nil {
				return err
			}
		}
		plain, top := ours("Millrace", "infer", "--network", network, "--input", inputs), peak()
		if err := s.race(ctx, fmt.Sprintf("Generated %s × %d", neurons, layers), plain, top); err != nil {
			return err
		}
		work, err := workOfFiles(ctx, network, inputs, plain.results[0].Categories)
		if err != nil {
			return err
		}
		printShare(work, plain, top)
	}
	return nil
}
