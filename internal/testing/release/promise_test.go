//go:build release

package release

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const shownFile = "shown.txt"

// A promise says which of a release's names must still work.
type promise struct {
	// shown is the words that the release's user docs show as code.
	shown []string
	// retired is the names that head an entry in the changelog, since the release.
	retired []string
}

var (
	word         = regexp.MustCompile(`[A-Za-z_]\w*`)
	code         = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	entryHeading = regexp.MustCompile(`(?ms)^- \*\*.*?\*\*`)
)

func promiseOf(t *testing.T, folder string) promise {
	changelog, err := os.ReadFile(filepath.Join(*source, "CHANGELOG.md"))
	require.NoError(t, err)
	return promise{readFacts(t, filepath.Join(folder, shownFile)), retiredSince(string(changelog), filepath.Base(folder))}
}

// retiredSince reads a changelog, newest first, to the end of the section "From RELEASE".
// Only a name in an entry's bold heading counts, since the text may name others as advice.
func retiredSince(changelog, release string) (names []string) {
	for section := range strings.SplitSeq(changelog, "\n## ") {
		for _, heading := range entryHeading.FindAllString(section, -1) {
			for _, name := range code.FindAllString(heading, -1) {
				names = append(names, strings.Trim(name, "`"))
			}
		}
		if strings.HasPrefix(section, "From "+release+"\n") {
			return names
		}
	}
	return nil
}

// allowsAPI judges a line of apidiff's, such as "- ./mpi.(*Comm).Rank: removed".
// The changelog may call that method mpi.Comm.Rank or Comm.Rank.
func (p promise) allowsAPI(change string) bool {
	subject, _, _ := strings.Cut(change, ": ")
	subject, _, _ = strings.Cut(subject, ",") // as in "Comm.Rank, method set of Cart"
	parts := word.FindAllString(regexp.MustCompile(`\[.*?\]`).ReplaceAllString(subject, ""), -1)
	if !strings.Contains(subject, "/") {
		parts = slices.Insert(parts, 0, "millrace")
	}
	return !slices.Contains(p.shown, parts[len(parts)-1]) || slices.ContainsFunc(p.retired, func(name string) bool {
		return strings.Contains(name, ".") && strings.HasSuffix("."+strings.Join(parts, "."), "."+name)
	})
}

var jsonField = regexp.MustCompile(`^\S*\.(\w+)(?:\[\])? is (?:null|an? \w+)$`)

// allowsLosing judges a fact about the command. The changelog names a command as
// "millrace bench bw", a flag as "--top", a JSON field as "live_rows", and an exit
// status or a variable by the name of the run that shows it.
func (p promise) allowsLosing(fact string) bool {
	subject, claim, _ := strings.Cut(fact, ": ")
	if field := jsonField.FindStringSubmatch(claim); field != nil {
		return !slices.Contains(p.shown, field[1]) || slices.Contains(p.retired, field[1])
	}
	if slices.ContainsFunc(reopeningRuns, func(r run) bool { return r.name == subject }) {
		return false
	}
	command, flag, _ := strings.Cut(subject, " --")
	return slices.Contains(p.retired, command) || slices.Contains(p.retired, "--"+flag)
}

// TestRecordShownWords writes shown.txt. A flag or a command needs no entry in it, since --help shows them all.
func TestRecordShownWords(t *testing.T) {
	eachRelease(t, func(t *testing.T, folder string) {
		if *record != "" {
			require.NoError(t, os.WriteFile(filepath.Join(folder, shownFile), []byte(strings.Join(shownWords(t, os.DirFS(*source)), "\n")+"\n"), 0o666))
		}
		assert.Subset(t, readFacts(t, filepath.Join(folder, shownFile)), []string{"Allreduce", "OpenNetwork", "live_rows"})
	})
}

// shownWords returns the words of the examples, and those in the code of the README and the manual.
func shownWords(t *testing.T, tree fs.FS) (words []string) {
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		page := path == "README.md" || strings.HasPrefix(path, "docs/") && strings.HasSuffix(path, ".md")
		example := strings.Contains(path, "example") && strings.HasSuffix(path, ".go")
		if err != nil || !page && !example {
			return err
		}
		data, err := fs.ReadFile(tree, path)
		text := string(data)
		if page {
			text = strings.Join(code.FindAllString(text, -1), " ")
		}
		words = append(words, word.FindAllString(text, -1)...)
		return err
	}))
	slices.Sort(words)
	return slices.Compact(words)
}

func TestPlantedInChangelog(t *testing.T) {
	const changelog = "# Changelog\n\n## From new\n\n- **`Comm.Rank`, `millrace.Open` and\n  `--top` are gone.** Use `Comm.Size` or `--batch`.\n" +
		"- **`seconds` and `packed` are gone.**\n\n## From old\n\n- **`mpi.Send` is gone.**\n"
	p := promise{shown: strings.Fields("Rank Size Send Open seconds ranks"), retired: retiredSince(changelog, "new")}
	for change, allowed := range map[string]bool{
		"- ./mpi.Hidden: removed":             true,
		"- ./mpi.(*Comm).Rank: removed":       true,
		"- Open: changed from f() to f(int)":  true,
		"- ./mpi.(*Group[T]).Rank: removed":   false,
		"- ./mpi.(*Comm).Size: removed":       false,
		"- ./mpi.Send: removed":               false,
		"- ./collectives.Open: removed":       false,
		"- ./mpi.Comm.Size, method set of: x": false,
	} {
		assert.Equal(t, allowed, p.allowsAPI(change), change)
	}
	for fact, allowed := range map[string]bool{
		"millrace infer --top: takes K":      true,
		"millrace infer --batch: takes N":    false,
		"demo: stdout.seconds is a number":   true,
		"demo: stdout.hidden is a number":    true,
		"demo: stdout.ranks is a number":     false,
		"demo: exits 0":                      false,
		"packed: out.npy has SHA-256 abcdef": false,
	} {
		assert.Equal(t, allowed, p.allowsLosing(fact), fact)
	}
	assert.Contains(t, retiredSince(changelog, "old"), "mpi.Send")
	assert.Empty(t, retiredSince(changelog, "the latest"))
}
