//go:build release

package release

import (
	"archive/zip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stage is the one internal package whose types reach users' code: cpu.Open
// returns its Device, and they can call that and read the results.
const stage = "internal/stage"

func TestAPI(t *testing.T) { checkAPI(t, "api.zip", "") }

func checkAPI(t *testing.T, name, tags string) {
	eachRelease(t, func(t *testing.T, folder string) {
		listing := filepath.Join(folder, name)
		if *record != "" {
			listAPI(t, *source, tags, listing)
		} else if breaks := slices.DeleteFunc(apiBreaks(t, *source, tags, listing), promiseOf(t, folder).allowsAPI); len(breaks) > 0 {
			t.Errorf("programs that follow this release's docs would break, and CHANGELOG.md has no entry for:\n%s", strings.Join(breaks, "\n"))
		}
	})
}

// listAPI writes apidiff's listing of the module, cut down to what users can reach.
func listAPI(t *testing.T, source, tags, listing string) {
	// Without -trimpath, each name would be listed with the path of its file.
	env := []string{"GOFLAGS=-trimpath -buildvcs=false -tags=" + tags}
	whole := filepath.Join(t.TempDir(), "whole.zip")
	output(t, source, env, *apidiff, "-m", "-w", whole, module)
	keep := []string{"module", module + "/" + stage + ".x"}
	for _, path := range lines(output(t, source, env, "go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")) {
		if !strings.Contains(path+"/", "/internal/") {
			keep = append(keep, path+".x")
		}
	}

	in, err := zip.OpenReader(whole)
	require.NoError(t, err)
	defer in.Close()
	file, err := os.Create(listing)
	require.NoError(t, err)
	out := zip.NewWriter(file)
	for _, entry := range in.File {
		if slices.Contains(keep, entry.Name) {
			require.NoError(t, out.Copy(entry))
		}
	}
	require.NoError(t, out.Close())
	require.NoError(t, file.Close())
}

// apiBreaks returns the changes that could stop a user's program from compiling.
func apiBreaks(t *testing.T, source, tags, listing string) []string {
	env := []string{"GOFLAGS=-buildvcs=false -tags=" + tags}
	return slices.DeleteFunc(lines(output(t, source, env, *apidiff, "-m", "-allow-internal", "-incompatible", listing, module)), harmless)
}

var (
	changed      = regexp.MustCompile(`: changed from (.*) to (.*)$`)
	constraint   = regexp.MustCompile(`^(func\[\w+) \w+\]`)
	internalPath = regexp.MustCompile(`[\w./-]*\binternal/[\w/]+\.`)
)

// harmless reports whether a change that apidiff calls incompatible is beyond
// users' sight, because they can't import an internal package, or only admits more types.
func harmless(change string) bool {
	if strings.HasPrefix(change, "- ./"+stage+".") && strings.HasSuffix(change, ": added") {
		return true // They can implement its interfaces only by embedding them.
	}
	m := changed.FindStringSubmatch(change)
	if m == nil || m[1] == m[2] {
		return false
	}
	// A function's one type parameter has lost its constraint, or a type has moved from one internal package to another.
	return constraint.ReplaceAllString(m[1], "$1 any]") == m[2] || hideInternal(m[1]) == hideInternal(m[2])
}

func hideInternal(signature string) string {
	return internalPath.ReplaceAllStringFunc(signature, func(path string) string {
		if strings.HasSuffix(path, stage+".") {
			return path
		}
		return "internal."
	})
}

func TestListingsHoldNoLocalPath(t *testing.T) {
	listings, err := filepath.Glob("testdata/*/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, listings)
	local := regexp.MustCompile(`/(home|root|tmp|usr|opt|work|var)/[\w./@-]+\.go`)
	for _, listing := range listings {
		archive, err := zip.OpenReader(listing)
		require.NoError(t, err)
		defer archive.Close()
		for _, entry := range archive.File {
			r, err := entry.Open()
			require.NoError(t, err)
			data, err := io.ReadAll(r)
			require.NoError(t, err)
			assert.Empty(t, string(local.Find(data)), "%s in %s", entry.Name, listing)
		}
	}
}
