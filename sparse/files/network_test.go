package files_test

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// numbered returns layer files whose one weight is their number.
func numbered(format string, first, last int) map[string]string {
	layers := map[string]string{}
	for k := first; k <= last; k++ {
		layers[fmt.Sprintf(format, k)] = fmt.Sprintf("2\t2\t%d\n", k+1-first)
	}
	return layers
}

func with(base map[string]string, name, text string) map[string]string {
	changed := maps.Clone(base)
	changed[name] = text
	return changed
}

// tarOf returns an archive with its members in no order.
func tarOf(t *testing.T, contents map[string]string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, text := range contents {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "./net/" + name, Size: int64(len(text))}))
		_, err := w.Write([]byte(text))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return archive.Bytes()
}

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

// everyContainer returns the same files as a folder and as archives.
func everyContainer(t *testing.T, contents map[string]string) []string {
	archive := tarOf(t, contents)
	return []string{putFolder(t, contents), put(t, "net.tar", archive), put(t, "net.tar.gz", gzipped(t, archive))}
}

func TestLayersComeInNumericOrder(t *testing.T) {
	official := numbered("n4096-l%d.tsv", 1, 12)
	official["._n4096-l1.tsv"], official["sparse-images-4096.tsv"], official["README"] = "\x00", "", ""
	for _, path := range everyContainer(t, official) {
		network, err := files.OpenNetwork(path, files.Options{})
		require.NoError(t, err)
		require.Equal(t, []any{12, 4096, ""}, []any{network.Len(), network.Width(), network.Assumed()})
		for _, first := range []int{8, 0} {
			number := first
			for l, err := range network.Layers(t.Context(), first, first+4) {
				require.NoError(t, err)
				number++
				require.Equal(t, []any{4096, []float64{float64(number)}, []float64{-0.35}, 32.0, false}, []any{l.Out, l.Weight, l.Bias, l.Cap, l.Linear})
			}
			require.Equal(t, first+4, number)
		}
		require.NoError(t, network.Close())
		for _, err := range network.Layers(t.Context(), 0, 1) {
			require.ErrorIs(t, err, os.ErrClosed)
		}
	}
}

func TestShapesOfOtherLayerFiles(t *testing.T) {
	path := putFolder(t, map[string]string{
		"w0.csv": "4,2,1\n", "w1.tsv.gz": string(gzipped(t, []byte("3 1 2\n"))), "w2.mtx": banner + "2 5 1\n1 1 3\n", "bias.npy": "",
	})
	_, err := files.OpenNetwork(path, files.Options{})
	require.ErrorIs(t, err, files.ErrNoBias)

	var warned []string
	options := warnings(&warned)
	options.Bias, options.Cap = new(0.5), new(6.0)
	network, err := files.OpenNetwork(path, options)
	require.NoError(t, err)
	defer network.Close()
	require.Contains(t, network.Assumed(), "4 → 3 → 2 → 5 wide")
	require.Len(t, warned, 1)
	require.Contains(t, warned[0], "bias.npy: not taken as a layer")

	stack, err := readNetwork(t, path, files.Options{Bias: new(0.5), Cap: new(6.0), Order: []string{"w1", "w0.csv"}, Neurons: 9})
	require.NoError(t, err)
	require.Len(t, stack, 2)
	require.Equal(t, []any{9, 9, []float64{2}, []float64{0.5}, 6.0}, []any{stack[0].In, stack[0].Out, stack[0].Weight, stack[0].Bias, stack[0].Cap})
}

func TestBadNetworksAreRefusedByName(t *testing.T) {
	three := numbered("n4-l%d.tsv", 1, 3)
	describe := func(layers string) map[string]string {
		return with(numbered("n4-l%d.tsv", 1, 1), "network.json", `{"format":1,"layers":[`+layers+`]}`)
	}
	const layer = `{"in":4,"out":4,"edges":1,"bias":0}`
	for want, contents := range map[string]map[string]string{
		"found no layer files": {"README.md": ""},
		`layer 4 is missing: there is a gap in the numbers before "`: with(three, "n4-l5.tsv", ""),
		"layer 1 is missing":                                         numbered("n4-l%d.tsv", 2, 3),
		"are both layer 3":                                           with(three, "n4-l03.tsv", ""),
		"numbered in different series":                               with(three, "n8-l4.tsv", ""),
		"n4-l2.tsv:2: column 5 is outside 1..4":                      with(three, "n4-l2.tsv", "1 1 1\n1 5 1\n"),
		"n4-l3.tsv: the file holds no edges":                         with(three, "n4-l3.tsv", ""),
		"n4-l3.tsv: the gzip data is damaged":                        with(three, "n4-l3.tsv", string(gzipped(t, []byte(clean))[:20])),
		"b2.mtx: layer 2 takes 4 neurons, but layer 1 gives 3":       {"b1.mtx": banner + "2 3 0\n", "b2.mtx": banner + "4 2 0\n"},
		"99999999 × 99999999 is outside the limit":                   numbered("n99999999-l%d.tsv", 1, 1),
		"2 × 99999999 is outside the limit":                          {"b1.mtx": banner + "2 99999999 0\n"},
		"n4-l1.tsv: the file holds 1 edges, but network.json says 2": describe(`{"in":4,"out":4,"edges":2,"bias":0}`),
		"layer 2 is missing: network.json lists 2 layers":            describe(layer + "," + layer),
		"network.json lists 1 layers, but there is also":             with(describe(layer), "n4-l2.tsv", ""),
		`network.json: json: unknown field "bais"`:                   describe(`{"in":4,"out":4,"bais":0}`),
		"network.json: layer 1: 4 output neurons have 2 biases":      describe(`{"in":4,"out":4,"bias":[1,2]}`),
		"layers.in must be a whole number with no point":             describe(`{"in":4.0,"out":4,"bias":0}`),
		"layers.bias must be a finite number, but is a JSON string":  describe(`{"in":4,"out":4,"bias":"N/A"}`),
		"network.json:2: invalid character":                          describe("\n" + layer + ","),
		`"format" is 4`:                                              with(three, "network.json", `{"format":4,"new":1}`),
	} {
		for _, path := range everyContainer(t, contents) {
			_, err := readNetwork(t, path, files.Options{Bias: new(0.0)})
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, path)
		}
	}

	_, err := readNetwork(t, putFolder(t, three), files.Options{Bias: new(0.0), Layers: 4})
	require.ErrorContains(t, err, "Options.Layers is 4, but the network has only 3")
	_, err = readNetwork(t, "nowhere", files.Options{})
	require.EqualError(t, err, "nowhere: no such file or directory")
}

func TestAManifestDescribesAFolderOrOneOfItsLayers(t *testing.T) {
	path := putFolder(t, with(numbered("n1024-l%d.tsv", 1, 1),
		"network.json", `{"format":1,"layers":[{"in":4,"out":4,"bias":2,"activation":"None"}]}`))
	var warned []string
	stack, err := readNetwork(t, path, warnings(&warned))
	require.NoError(t, err)
	require.Equal(t, []any{[]float64{2}, true, 0}, []any{stack[0].Bias, stack[0].Linear, len(warned)})

	stack, err = readNetwork(t, filepath.Join(path, "n1024-l1.tsv"), warnings(&warned))
	require.NoError(t, err)
	require.Equal(t, []any{[]float64{2}, true, 0}, []any{stack[0].Bias, stack[0].Linear, len(warned)})
}

func TestABrokenArchiveIsRefused(t *testing.T) {
	plain := tarOf(t, numbered("n1024-l%d.tsv", 1, 3))
	whole := gzipped(t, plain)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-6] ^= 1 // in the checksum
	// The last is cut between members, where tar itself sees no fault.
	for _, archive := range [][]byte{whole[:len(whole)-4], whole[:len(whole)/2], flipped, plain[:515], plain[:1100], plain[:1024]} {
		_, err := readNetwork(t, put(t, "net.tar", archive), files.Options{})
		assert.ErrorContains(t, err, "damaged or cut short")
	}
}

func TestFingerprints(t *testing.T) {
	fingerprint := func(seed uint64, name string, options files.Options) string {
		generated, err := generate.Random(8, 3, seed)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, files.WriteNetwork(t.Context(), path, generated))
		network, err := files.OpenNetwork(path, options)
		require.NoError(t, err)
		defer network.Close()
		return network.Fingerprint()
	}
	for _, name := range []string{"net", "net.tar", "net.safetensors"} {
		want := fingerprint(1, name, files.Options{})
		require.Equal(t, want, fingerprint(1, name, files.Options{}))
		require.NotEqual(t, want, fingerprint(2, name, files.Options{}))
		require.NotEqual(t, want, fingerprint(1, name, files.Options{Bias: new(1.0)}))
	}
}

func TestWritingANetworkLosesNothing(t *testing.T) {
	network, err := generate.RadixNet(32, 3)
	require.NoError(t, err)
	parent := t.TempDir()
	path := filepath.Join(parent, "net")
	require.NoError(t, files.WriteNetwork(t.Context(), path, network))
	before := contentsOf(t, filepath.Join(path, "network.json"))

	shorter, err := generate.RadixNet(32, 2)
	require.NoError(t, err)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, files.WriteNetwork(cancelled, path, shorter), context.Canceled)
	require.Equal(t, before, contentsOf(t, filepath.Join(path, "network.json")))

	require.NoError(t, files.WriteNetwork(t.Context(), path+"/", shorter))
	require.NoFileExists(t, filepath.Join(path, "n32-l3.tsv"))
	left, err := os.ReadDir(parent)
	require.NoError(t, err)
	require.Len(t, left, 1)

	require.NoError(t, os.WriteFile(filepath.Join(path, "notes.txt"), nil, 0o600))
	require.ErrorContains(t, files.WriteNetwork(t.Context(), path, network), `"notes.txt", which would be lost`)
	require.ErrorContains(t, files.WriteNetwork(t.Context(), putFolder(t, numbered("n32-l%d.tsv", 1, 1)), network), "would be lost")
	require.ErrorIs(t, files.WriteNetwork(t.Context(), path+".npy", network), files.ErrExtension)
	t.Chdir(t.TempDir())
	require.ErrorContains(t, files.WriteNetwork(t.Context(), ".", network), "the current folder")
}
