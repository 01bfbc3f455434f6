//go:build release

package release

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommand(t *testing.T) {
	binary := build(t, "")
	eachRelease(t, func(t *testing.T, folder string) {
		if *record != "" {
			store(t, binary, filepath.Join(folder, "stored"))
		}
		checkCommand(t, binary, filepath.Join(folder, "command.txt"), runs)
		if *record == "" && !t.Failed() {
			t.Run("planted breaks", func(t *testing.T) { plantInCommand(t, binary, folder) })
		}
	})
	if *record == "" {
		t.Run("wrong checkpoints", func(t *testing.T) { refusesWrongCheckpoints(t, binary) })
	}
}

// checkCommand compares the facts of --help and of some runs with those in a listing, or records them.
func checkCommand(t *testing.T, binary, listing string, runs []run) {
	stored := filepath.Join(filepath.Dir(listing), "stored")
	today := helpFacts(t, binary)
	var released, skipped []string
	if *record == "" {
		released = slices.DeleteFunc(readFacts(t, listing), promiseOf(t, filepath.Dir(listing)).allowsLosing)
	}
	for _, r := range runs {
		if *record == "" && len(about(r, released)) == 0 {
			continue // The run is newer than the release.
		}
		finished := false
		t.Run(r.name, func(t *testing.T) {
			facts, stderr := r.facts(t, binary, stored)
			today, finished = append(today, facts...), true
			if len(lost(about(r, released), facts)) > 0 {
				t.Errorf("millrace %s\n%s\nIts new facts are:\n%s", r.args, stderr, strings.Join(lost(facts, released), "\n"))
			}
		})
		if !finished {
			require.Empty(t, *record, "a record needs every run")
			skipped = append(skipped, about(r, released)...)
		}
	}

	if *record != "" {
		slices.Sort(today)
		require.NoError(t, os.WriteFile(listing, []byte(strings.Join(slices.Compact(today), "\n")+"\n"), 0o666))
	} else if gone := lost(released, slices.Concat(today, skipped)); len(gone) > 0 {
		t.Errorf("these facts in %s no longer hold:\n%s", filepath.Base(listing), strings.Join(gone, "\n"))
	}
}

func readFacts(t *testing.T, listing string) []string {
	text, err := os.ReadFile(listing)
	require.NoError(t, err)
	return lines(string(text))
}

// about returns the facts of one run.
func about(r run, facts []string) []string {
	return slices.DeleteFunc(slices.Clone(facts), func(fact string) bool { return !strings.HasPrefix(fact, r.name+": ") })
}

// Release 95cb1b4 computed these models with lost accuracy, so no run may go on from its rows.
func refusesWrongCheckpoints(t *testing.T, binary string) {
	for _, model := range []string{"offset", "clip"} {
		r := run{args: inferONNX + model + ".onnx --output out.npy --checkpoint " + model + "-run", says: "the rows in it are wrong"}
		facts, stderr := r.facts(t, binary, "testdata/95cb1b4/stored")
		require.Equal(t, []string{": exits 1", ": says " + r.says}, facts, stderr)
	}
}
