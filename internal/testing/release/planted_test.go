//go:build release

package release

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests in this file show that the checks catch breaks, and let additions pass.

func TestPlantedInAPI(t *testing.T) {
	// write returns a small module, with each old text replaced by a new.
	write := func(t *testing.T, oldnew ...string) string {
		files, edit := fstest.MapFS{}, strings.NewReplacer(oldnew...).Replace
		for name, text := range map[string]string{
			"go.mod": "module " + module + "\ngo 1.26",
			"root.go": `package millrace; import "` + module + `/internal/stage"
				const Limit = 1; type Options struct{ Ranks int }; func Open(Options) stage.Device { return nil }
				type Number interface{ ~int }; func Sum[T Number](T) {}; func Send[T any](T) {}`,
			"gpu/doc.go":  "package gpu",
			"gpu/cuda.go": "//go:build cuda\n\npackage gpu; func Devices() {}",
			"internal/stage/stage.go": `package stage; import "` + module + `/internal/program/layout"
				type Info struct{ Depth int }; type Device interface{ Info() Info; Load(*layout.Layer) }`,
			"internal/program/layout/layer.go": "package layout; type Layer struct{}; func Analyze() {}",
		} {
			files[edit(name)] = &fstest.MapFile{Data: []byte(edit(text))}
		}
		folder := t.TempDir()
		require.NoError(t, os.CopyFS(folder, files))
		return folder
	}
	listing := filepath.Join(t.TempDir(), "api.zip")
	listAPI(t, write(t), "cuda", listing)

	for _, c := range []struct{ name, old, new, want string }{
		{"renamed function", "func Open", "func Start", "Open: removed"},
		{"new parameter", "Open(Options)", "Open(Options, int)", "Open: changed"},
		{"field's type", "Ranks int", "Ranks uint", "Options.Ranks: changed"},
		{"constant", "Limit = 1", "Limit = 2", "Limit: value changed"},
		{"under the tag cuda", "Devices", "List", "Devices: removed"},
		{"moved package", "gpu/", "cuda/", "gpu: removed"},
		{"field of an internal type", "Depth", "Jobs", "Info.Depth: removed"},
		{"method of an internal type", "Load(*layout.Layer)", "Load(layout.Layer)", "Device.Load: changed"},
		{"added constraint", "Send[T any]", "Send[T Number]", "Send: changed"},
		{"lifted constraint and new parameter", "Sum[T Number](T)", "Sum[T any](T, int)", "Sum: changed"},
		{"lifted constraint", "Sum[T Number]", "Sum[T any]", ""},
		{"added names", "Ranks int }", "Ranks, Threads int }; func Serve() {}", ""},
		{"added internal method", "Info() Info;", "Info() Info; Close();", ""},
		{"renamed internal function", "Analyze", "Sort", ""},
		{"moved internal package", "layout", "blocks", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			breaks := apiBreaks(t, write(t, c.old, c.new), "cuda", listing)
			if c.want == "" {
				assert.Empty(t, breaks)
			} else {
				assert.Contains(t, strings.Join(breaks, "\n"), c.want)
			}
		})
	}
}

// plantInCommand wraps the command in scripts that each change one thing.
func plantInCommand(t *testing.T, binary, folder string) {
	released := readFacts(t, filepath.Join(folder, "command.txt"))
	for _, c := range []struct{ name, run, script, want string }{
		{"command", "", `real "$@" | sed 's/^  bw /  bibw /'`, "bench bw: is a command"},
		{"flag", "", `real "$@" | sed 's/--warmup/--warm/'`, "--warmup: takes N"},
		{"shorthand", "", `real "$@" | sed 's/-x,/-y,/'`, "--warmup: is also -x"},
		{"type", "", `real "$@" | sed 's/--ranks int/--ranks string/'`, "--ranks: takes int"},
		{"default", "", `real "$@" | sed 's/default 64/default 32/'`, "--window-size: defaults to 64"},
		{"added flag and choice", "", `real "$@" | sed 's/|cuda /|cuda|hip /; /^Flags:/a\      --new   does more'`, ""},
		{"exit status", "other truth", `real "$@" || exit 1`, "exits 3"},
		{"variable", "MILLRACE_CPU_KERNEL", `MILLRACE_CPU_KERNEL= real "$@"`, "says no-such-kernel"},
		{"JSON name", "no cap", `real "$@" | sed 's/"live_rows"/"rows"/'`, ".stages[].live_rows is a number"},
		{"JSON type", "no cap", `real "$@" | sed 's/"fold":false/"fold":0/'`, ".fold is a boolean"},
		{"added JSON", "no cap", `real "$@" | sed 's/{/{"new":1,/g'`, ""},
		{"packed network", "unpack network", `real "$@" --transpose`, "n64-l1.tsv has SHA-256"},
		{"packed inputs", "unpack inputs", `real "$@"; sed -i '$d' inputs.tsv`, "inputs.tsv has SHA-256"},
		{"folder", "folder", `[ "$1" = infer ] && sed -i 's/0.75/0.76/' folder/network.json; real "$@"`, "out.npy has SHA-256"},
		{"checkpoint", "checkpoint", `[ "$1" = infer ] && rm activations/*; real "$@"`, ".resumed = true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			broken := filepath.Join(t.TempDir(), "millrace")
			script := fmt.Sprintf("#!/bin/sh\nreal() { '%s' \"$@\"; }\n%s\n", binary, c.script)
			require.NoError(t, os.WriteFile(broken, []byte(script), 0o777))

			var gone []string
			if i := slices.IndexFunc(runs, func(r run) bool { return r.name == c.run }); i >= 0 {
				today, _ := runs[i].facts(t, broken, filepath.Join(folder, "stored"))
				gone = lost(about(runs[i], released), today)
			} else {
				gone = lost(helpFacts(t, binary, "bench"), helpFacts(t, broken, "bench"))
			}
			if c.want == "" {
				assert.Empty(t, gone)
			} else {
				assert.Contains(t, strings.Join(gone, "\n"), c.want)
			}
		})
	}
}
