//go:build cuda && standin

// These tests need the stand-in, which make test-gpu builds and puts on the
// library path.

package gpu

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/cu"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
)

// holdContext holds none, since the stand-in reads its settings and looks for leaks as contexts begin and end.
func holdContext() {}

// built returns the path of something that make put beside the plain stand-in.
func built(name string) string { return filepath.Join(os.Getenv("LD_LIBRARY_PATH"), "..", name) }

// rerun runs some of this program's tests on a variant of the stand-in.
func rerun(t *testing.T, variant, tests string, settings ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", tests)
	cmd.Env = append(append(os.Environ(), "LD_LIBRARY_PATH="+built(variant), "MILLRACE_TEST_STRICT=1"), settings...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

const checked = "MILLRACE_STANDIN_CHECK=yes"

// The order of threads doesn't matter to the checker, so this run also covers the reverse order.
func TestNoAccessRacesOrOverruns(t *testing.T) {
	out, err := rerun(t, "plain", "TestConformance|TestLayersStream|TestResidual|TestJobsLarger|TestGather|TestProduct|TestSparseRows|TestTheFastest|TestSlices|TestSpoilt|TestPinned|TestLinks$",
		checked, "MILLRACE_STANDIN_ORDER=reverse")
	require.NoError(t, err, out)
	require.Contains(t, out, "--- PASS: TestConformance/float64/Patterns")
}

// The stand-in's Makefile plants the damage.
func TestDamagedPTXIsCaught(t *testing.T) {
	for variant, want := range map[string]string{
		"unfused":  `output row \d+, neuron \d+ is -?\d.*, want`,
		"unsynced": `in to_tiles, a \w+ \w+ shared memory by .* races with thread`,
		"unatomic": `in gather, a store to global memory by .* races with thread`,
		"overrun":  `in enrol, a store to global memory by .* is out of bounds`,
	} {
		out, err := rerun(t, variant, "TestConformance/float32/(Patterns|RowCounts)", checked)
		require.Error(t, err, variant)
		require.Regexp(t, want, out)
	}
}

func TestOnlyTheTranslatedPTXLoads(t *testing.T) {
	_, d := newRig(t, Options{}, 0)
	err := d.context.Do(func(c *driver.Calls) { c.LoadModule(strings.Replace(floatPTX, "fma.rn", "fma.rz", 1)) })
	require.ErrorContains(t, err, "CUDA_ERROR_INVALID_PTX")
}

// TestEveryCallCanFail fails each driver call of a device's life in turn. The
// stand-in ends the process if anything is left when the context is released.
func TestEveryCallCanFail(t *testing.T) {
	id := firstDevice(t)
	var layer *layout.Layer
	var rows stage.Rows[float32]
	t.Run("data", func(t *testing.T) {
		r, _ := newRig(t, Options{}, 0)
		layer, rows = stagetest.Analyzed(t, smallLayer(r)), r.Dense(3, 64)
	})

	// Layers arrive, are spilled, are streamed, and come back.
	const layers = 16
	live := func() (err error) {
		d, err := open[float32](id, Options{}, 110<<10)
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, d.Close()) }()
		for i := range layers {
			if err := d.Load(i, layer); err != nil {
				return err
			}
		}
		require.Positive(t, d.(*device[float32]).streamedLayers())
		for _, in := range []stage.Rows[float32]{rows, stagetest.Sparse(rows)} {
			job := stage.Job[float32]{First: layers - 2, End: layers, In: []stage.Rows[float32]{in}, Out: new(stage.Rows[float32])}
			if _, err := d.Run(t.Context(), job); err != nil {
				return err
			}
		}
		return d.Unload(0)
	}

	for _, kind := range []string{"once", "lost"} {
		failed := map[string]bool{}
		for n := 1; ; n++ {
			t.Setenv("MILLRACE_STANDIN_FAIL", fmt.Sprintf("cu:%d:%s", n, kind))
			err := live()
			_, held, stateErr := cu.Device(0).PrimaryCtxState()
			require.NoError(t, stateErr)
			require.Zero(t, held, "after %v", err)
			if err == nil {
				break
			}
			require.Regexp(t, `^`+id.Name+` \(`+id.UUID+`\): cu\w+.*: .* \(CUDA_ERROR_\w+\)$`, err.Error())
			failed[strings.Trim(strings.Fields(strings.SplitN(err.Error(), ": ", 2)[1])[0], ":")] = true
		}
		// The last of these shows that no failure before it was swallowed.
		for _, call := range []string{"cuMemAlloc", "cuMemHostAlloc", "cuLaunchKernel", "cuMemcpyDtoHAsync", "cuModuleUnload"} {
			require.Contains(t, failed, call, kind)
		}
	}
}

func TestBatchFollowsFreeMemory(t *testing.T) {
	for megabytes, want := range map[int]int{8: 128, 64: 1536} {
		t.Run(fmt.Sprint(megabytes), func(t *testing.T) {
			t.Setenv("MILLRACE_STANDIN_MEMORY", fmt.Sprint(megabytes<<20))
			r, d := newRig(t, Options{}, 0)
			r.Load(0, r.Layer(2048, group(1, 1, 1)))
			require.Equal(t, want, d.BatchRows(0, 1))
			r.Check(r.Job(0, 1, stagetest.Sparse(r.Dense(want+1, 2048))))
		})
	}
}
