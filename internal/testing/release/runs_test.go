//go:build release

package release

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	infer     = "infer --network net.safetensors --input inputs.safetensors "
	inferMany = "infer --network net.safetensors --input many.safetensors "
	inferONNX = "infer --input inputs.safetensors --network "
	results   = " --output out.npy --categories found.tsv --predictions best.tsv --json"
)

var (
	stdout      = []string{"stdout"}
	resultFiles = []string{"out.npy", "found.tsv", "best.tsv"}
	portable    = []string{"MILLRACE_CPU_KERNEL=portable"}
	loopback    = []string{"HYDRA_IFACE=lo", "UCX_TLS=self,sm"}
	classZero   = map[string]string{"labels.txt": strings.Repeat("0\n", 300)}
	zeros       = map[string]string{"zeros.tsv": "1\t1\t0\n"}
	// The fields of infer's report that depend on neither the clock nor the machine.
	reportValues = []string{
		".ranks", ".precision", ".fold", ".bias", ".cap", ".resumed", ".resumed_rows", ".truth",
		".inputs", ".neurons", ".layers", ".edges", ".categories",
	}
	benchValues = []string{".benchmark", ".api", ".ranks", ".shared", ".validated", ".unit", ".rows[].bytes", ".rows[].iterations"}
)

// storedRuns write a release's stored files, with that release's command.
var storedRuns = []run{
	{args: "generate network --neurons 64 --layers 3 --pattern random --bias -0.2 --out net.safetensors"},
	{args: "generate inputs --neurons 64 --rows 48 --out inputs.safetensors"},
	{args: "convert --network net.safetensors --layers 2 --cap 0.75 --last-activation none --out folder"},
	{args: infer + "--categories truth.tsv"},
	// A checkpoint's digest sums the inputs 256 rows at a time, so these need more.
	{args: "generate inputs --neurons 64 --rows 300 --out many.safetensors"},
	{args: inferMany + "--batch 32 --checkpoint categories"},
	{args: infer + "--output out.npy --batch 8 --checkpoint activations"},
	{args: infer + "--output out.npy --batch 8 --checkpoint folded --precision 64 --fold"},
	{args: infer + "--output out.npy --batch 8 --checkpoint portable", env: portable},
	// Each copy of the pipeline keeps its activations in a file of its own.
	{args: infer + "--output out.npy --batch 8 --stages 1 --checkpoint parts", launcher: "mpirun.mpich -n 2", env: loopback},
	// Format 2 holds the steps of this model.
	{args: "convert --network steps.onnx --out steps.safetensors"},
	{args: "convert --network steps.onnx --out steps"},
	{args: inferONNX + "steps.onnx --output out.npy --batch 8 --checkpoint steps-run"},
	{args: inferONNX + "offset.onnx --output out.npy --batch 8 --checkpoint offset-run"},
	{args: inferONNX + "clip.onnx --output out.npy --batch 8 --checkpoint clip-run"},
}

// store writes the stored files. It cuts each checkpoint short, as a kill would.
func store(t *testing.T, binary, stored string) {
	require.NoError(t, os.CopyFS(stored, os.DirFS(models)))
	require.NoError(t, os.Remove(filepath.Join(stored, "make.py")))
	for _, r := range storedRuns {
		status, _, stderr := r.execute(t, binary, stored)
		require.Zero(t, status, "%s\n%s", r.args, stderr)
	}
	require.NoError(t, os.Remove(filepath.Join(stored, "out.npy")))
	checkpoints, err := filepath.Glob(filepath.Join(stored, "*", "millrace.checkpoint"))
	require.NoError(t, err)
	for _, path := range checkpoints {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(path, info.Size()*2/3))
	}
}

// report completes a run of infer whose report and results are all facts.
func report(r run) run {
	r.args += results
	r.json, r.fixed, r.digests, r.kernel = stdout, reportValues, resultFiles, "avx2"
	return r
}

// runs are only ever added to: each release keeps the facts of those that it had.
var runs = slices.Concat(reopeningRuns, otherRuns)

// reopeningRuns show that stored files give the same bytes. No changelog entry excuses a change.
var reopeningRuns = []run{
	report(run{name: "packed", args: infer}),
	report(run{name: "packed float64", args: infer + "--precision 64 --ranks 2 --top 3 --truth truth.tsv"}),
	report(run{name: "folder", args: "infer --network folder --input inputs.safetensors"}),
	report(run{name: "checkpoint", args: infer + "--checkpoint activations"}),
	report(run{name: "folded checkpoint", args: infer + "--checkpoint folded --precision 64 --fold"}),
	report(run{name: "portable checkpoint", args: infer + "--checkpoint portable", env: portable}),
	{
		name: "checkpoint of categories", args: inferMany + "--checkpoint categories --categories found.tsv --json",
		json: stdout, fixed: reportValues, digests: []string{"found.tsv"}, kernel: "avx2",
	},
	{
		name: "unpack network", args: "convert --network net.safetensors --out text",
		json: []string{"text/network.json"}, fixed: []string{".layers[].bias", ".layers[].cap", ".layers[].activation"},
		digests: []string{"text/n64-l1.tsv", "text/n64-l2.tsv", "text/n64-l3.tsv"},
	},
	{name: "unpack inputs", args: "convert --input inputs.safetensors --out inputs.tsv", digests: []string{"inputs.tsv"}},
	report(run{name: "checkpoint in parts", args: infer + "--checkpoint parts"}),
	report(run{name: "packed steps", args: inferONNX + "steps.safetensors"}),
	report(run{name: "folder of steps", args: inferONNX + "steps"}),
	report(run{name: "checkpoint of a model", args: inferONNX + "steps.onnx --checkpoint steps-run"}),
	report(run{name: "checkpoint of a converted model", args: inferONNX + "steps.safetensors --checkpoint steps-run"}),
}

var otherRuns = []run{
	// The defaults are what --help says, and a seed makes the same numbers.
	{
		name: "generate network", args: "generate network --neurons 1024 --layers 1 --out text",
		json: []string{"text/network.json"}, fixed: []string{".layers[].bias", ".layers[].cap"}, digests: []string{"text/n1024-l1.tsv"},
	},
	{name: "generate random", args: "generate network --neurons 64 --layers 1 --pattern random --out text", digests: []string{"text/n64-l1.tsv"}},
	{name: "generate inputs", args: "generate inputs --neurons 64 --rows 8 --out inputs.tsv", digests: []string{"inputs.tsv"}},

	// Every other JSON that the command writes.
	{name: "pack network", args: "convert --network folder --out new.safetensors", json: []string{"new.safetensors"}},
	{name: "pack inputs", args: "generate inputs --neurons 64 --rows 8 --out new.safetensors", json: []string{"new.safetensors"}},
	{name: "new checkpoint", args: infer + "--checkpoint new", json: []string{"new/millrace.checkpoint"}},
	{name: "trace", args: infer + "--ranks 2 --batch 8 --trace trace.json", json: []string{"trace.json"}, fixed: []string{".traceEvents[].ph"}},
	{name: "no cap", args: infer + "--cap none --json", json: stdout, fixed: []string{".cap"}},
	{name: "labels", args: inferMany + "--labels labels.txt --json", json: stdout, fixed: []string{".accuracy"}, files: classZero, kernel: "avx2"},
	{
		name: "expected", args: infer + "--expect zeros.tsv --tolerance 1000 --json", json: stdout, fixed: []string{".expect", ".worst_error"},
		files: zeros, kernel: "avx2",
	},
	{
		name: "each copy", args: infer + "--stages 1 --batch 8" + results, json: stdout, fixed: []string{".read_by", ".written_by"},
		digests: resultFiles, kernel: "avx2", launcher: "mpirun.mpich -n 2", env: loopback,
	},
	{name: "demo", args: "demo --json", json: stdout},
	{name: "bench infer", args: "bench infer --neurons 64 --layers 2 --rows 8 --pattern random --json", json: stdout, fixed: reportValues},
	{name: "bench latency", args: "bench latency --api channel -m 4:8 -i 4 -x 1 -fzc --json", json: stdout, fixed: benchValues},
	{name: "bench bw", args: "bench bw --api channel -m 4:8 -i 4 -x 1 --json", json: stdout, fixed: benchValues},
	{
		name: "bench allreduce", args: "bench allreduce -m 4:8 -i 4 -x 1 -fz --json", json: stdout, fixed: benchValues,
		launcher: "mpirun.mpich -n 2", env: loopback,
	},

	{name: "auto stages", args: infer + "--ranks 2 --stages auto --memory 1GiB --json", json: stdout, fixed: reportValues},

	// Exit statuses.
	{name: "too little memory", args: infer + "--memory 1MiB", says: "not enough memory"},
	{name: "inspect", args: "inspect net.safetensors"},
	{name: "version", args: "version"},
	{name: "missing file", args: "infer --network absent --input inputs.safetensors"},
	{name: "refused checkpoint", args: infer + "--checkpoint folded"},
	{name: "unknown command", args: "no-such-command"},
	{name: "unknown flag", args: infer + "--no-such-flag"},
	{name: "bad value", args: infer + "--batch many"},
	{name: "missing flag", args: "infer"},
	{name: "other truth", args: infer + "--bias -100 --truth truth.tsv --json", json: stdout, fixed: []string{".truth"}},
	{name: "other outputs", args: infer + "--expect zeros.tsv --json", json: stdout, fixed: []string{".expect"}, files: zeros},
	{name: "stopped", args: "infer --network net.safetensors --input pipe", signal: syscall.SIGTERM},
	{name: "stopped with a checkpoint", args: "infer --network net.safetensors --input pipe --checkpoint new", signal: syscall.SIGTERM},

	// Environment variables.
	{name: "MILLRACE_CPU_KERNEL", args: infer + "--device cpu", env: []string{"MILLRACE_CPU_KERNEL=no-such-kernel"}, says: "no-such-kernel"},
	{
		name: "MILLRACE_MPI_LIB", args: "bench barrier", says: "no-such-library.so",
		launcher: "mpirun.mpich -n 1", env: []string{"HYDRA_IFACE=lo", "MILLRACE_MPI_LIB=no-such-library.so"},
	},
}
