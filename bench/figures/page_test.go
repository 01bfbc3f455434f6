package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const repository = "../.."

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, path))
	require.NoError(t, err)
	return string(text)
}

func TestSectionsAreKeptOnlyOnTheSameMachine(t *testing.T) {
	const machine, row = "| Cores | 2 |\n| Go | 1 |\n", "| Case | Peer | 4.0 times as slow (4.0–4.0), on a busy machine |\n"
	chosen, err := choose("pruned")
	require.NoError(t, err)
	r := report{slots: map[string]string{"times": "THE TABLE"}, noisy: true}
	r.headline("Case", "Peer", ratio{0.25, 0.25})
	first := resumePage("", machine)
	first.sections["pruned"], err = r.markdown(chosen[0])
	require.NoError(t, err)
	text, err := first.markdown()
	require.NoError(t, err)
	require.Contains(t, text, "THE TABLE")
	readme, err := withHeadlines(read(t, readmePath), text)
	require.NoError(t, err)
	assert.Contains(t, readme, "|---|---|---|\n"+row+"\n")

	same, err := resumePage(text, machine).markdown()
	require.NoError(t, err)
	assert.Equal(t, text, same)
	for _, other := range []string{"| Cores | 4 |\n| Go | 1 |\n", "| Cores | 2 |\n"} {
		text, err := resumePage(text, other).markdown()
		require.NoError(t, err)
		assert.NotContains(t, text, "THE TABLE")
		assert.NotContains(t, text, "times as slow")
		assert.Contains(t, text, "**Not measured:** run `make bench ONLY=pruned`.")
	}
}

func TestWhatIsMissingIsNotMeasured(t *testing.T) {
	t.Setenv("MILLRACE_DATA", t.TempDir())
	chosen, err := choose("official")
	require.NoError(t, err)
	r, err := chosen[0].run(t.Context(), options{})
	require.NoError(t, err)
	text, err := r.markdown(chosen[0])
	require.NoError(t, err)
	assert.Contains(t, text, "**Not measured:** it needs `"+officialLayers)

	_, err = choose("official,nothing")
	assert.ErrorContains(t, err, `no section "nothing"`)
	_, err = withHeadlines("no markers", text)
	assert.ErrorContains(t, err, readmePath)
}

func TestRaceInterleavesAndTakesMedians(t *testing.T) {
	var calls float64
	square := func(context.Context) (result, error) { calls++; return result{Seconds: calls * calls}, nil }
	a, b, absent := &contender{run: square}, &contender{run: square}, &contender{}
	require.NoError(t, race(t.Context(), 3, a, absent, b))
	assert.Equal(t, []result{{Seconds: 1}, {Seconds: 9}, {Seconds: 25}}, a.results)
	assert.Equal(t, 16.0, seconds(b).median())
	assert.Equal(t, []*contender{a, b}, ran(a, absent, b))
}

func TestASlowPeerSkipsTheLaterRounds(t *testing.T) {
	once := func(context.Context) (result, error) { return result{}, nil }
	ours, peer := &contender{run: once}, (&contender{run: once}).slow()
	require.NoError(t, race(t.Context(), 5, ours, peer))
	assert.Len(t, ours.results, 5)
	assert.Len(t, peer.results, slowPeerRounds)
}

func TestEveryCaseNeedsAResult(t *testing.T) {
	printed := []byte("{\"figure\": 1}\n{\"figure\": 2}\n")
	r, err := decode(printed, 2)
	require.NoError(t, err)
	assert.Equal(t, sample{2}, figures((&contender{results: []result{r}}).inCase(1)))
	_, err = decode(printed, 3)
	assert.ErrorContains(t, err, "result 3 of 3")
}

func TestProgramsMustAgreeInEveryRound(t *testing.T) {
	ours, peer := &contender{results: []result{{Sum: 100}}}, &contender{results: []result{{Sum: 100.001}}}
	require.NoError(t, sameSums(1e-4, ours, peer))
	peer.results = append(peer.results, result{Sum: 101})
	assert.ErrorContains(t, sameSums(1e-4, ours, peer), "sum to 101")
}

func TestFigure(t *testing.T) {
	for x, want := range map[float64]string{0: "0", 0.016349: "0.0163", 0.99996: "1.00", 43.21: "43.2", 1000: "1000", 6317: "6320"} {
		assert.Equal(t, want, figure(x))
	}
}

func TestReadmeRepeatsThePage(t *testing.T) {
	readme := read(t, readmePath)
	want, err := withHeadlines(readme, read(t, pagePath))
	require.NoError(t, err)
	assert.Equal(t, want, readme)
}

func TestProseHoldsNoFigure(t *testing.T) {
	measured := regexp.MustCompile(`\d ?(%|×\W*$|(s|ms|µs|ns|seconds|times|[MG]B/s)\b)`)
	files, err := templates.ReadDir("templates")
	require.NoError(t, err)
	assert.Len(t, files, len(sections)+1, "a template for each section, and the page's")
	for _, file := range files {
		text, err := templates.ReadFile("templates/" + file.Name())
		require.NoError(t, err)
		assert.Empty(t, measured.FindAllString(string(text), -1), file.Name())
	}
}
