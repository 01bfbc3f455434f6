//go:build release && cuda

package release

import (
	"path/filepath"
	"testing"
)

// cudaRuns need the stand-in driver on LD_LIBRARY_PATH.
var cudaRuns = []run{
	report(run{name: "packed", args: infer + "--device cuda"}),
	report(run{name: "checkpoint", args: infer + "--device cuda --checkpoint activations"}),
	{name: "bench transfer", args: "bench transfer -m 65536:65536 -i 1 --json", json: stdout, fixed: []string{".benchmark", ".rows[].bytes"}},
}

func TestCUDAAPI(t *testing.T) { checkAPI(t, "api-cuda.zip", "cuda") }

func TestCUDACommand(t *testing.T) {
	binary := build(t, "cuda")
	eachRelease(t, func(t *testing.T, folder string) {
		checkCommand(t, binary, filepath.Join(folder, "command-cuda.txt"), cudaRuns)
	})
}
