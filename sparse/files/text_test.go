package files_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse/files"
)

const (
	clean  = "1\t2\t0.5\n2\t1\t-3\n2\t3\t4\n"
	banner = "%%MatrixMarket matrix coordinate real general\n"
)

func TestTripletsAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, c := range map[string]struct{ text, warning string }{
		"clean":           {text: clean},
		"spaces":          {text: " 1  2 0.5 \n2 1 -3\n2\u00a03\t4\n"},
		"commas":          {text: "1,2,0.5\n2, 1, -3\n2 ,3 ,4\n"},
		"semicolons":      {text: strings.ReplaceAll(clean, "\t", ";")},
		"padded cells":    {text: "1,2,0.5,,\n,,,,\n2,1,-3,,\n2,3,4,,\n"},
		"quotes":          {text: "\"row\",\"col\",\"value\"\n\"1\",\"2\",\"0.5\"\n2,1,-3\n2,3,4\n"},
		"CRLF":            {text: strings.ReplaceAll(clean, "\n", "\r\n")},
		"CR":              {text: strings.ReplaceAll(clean, "\n", "\r")},
		"byte-order mark": {text: "\ufeff" + clean},
		"UTF-16":          {text: utf16},
		"header":          {text: "from\tto\tstrength\n" + clean},
		"header's order":  {text: "value,col,row\n0.5,2,1\n-3,1,2\n4,3,2\n"},
		"pandas":          {text: ",row,col,value\n0,1,2,0.5\n1,2,1,-3\n2,2,3,4\n"},
		"more columns":    {text: ",row,note,col,value\n,1,a,2,0.5\n,2,b,1,-3\n,2,c,3,4\n"},
		"title":           {text: "Pruned weights\n\nrow col value\n" + clean},
		"numbered title":  {text: "Layer 1 of 120\n" + clean},
		"comments":        {text: "# 1 1 1\n% 1 1 1\n1 2 0.5 # one\n\n// 1 1 1\n2 1 -3\n2 3 4\n# end"},
		"any order":       {text: "2 3 4\n1 2 0.5\n2 1 -3\n"},
		"real indices":    {text: "1.0 2.0 .5\n2e0 +1 -3.\n0000000002 3.000e+00 4E0\n"},
		"stored zero":     {text: clean + "1 1 0\n"},
		"no final end":    {text: strings.TrimSpace(clean), warning: ":3: the last line has no line end"},
		"Matrix Market":   {text: "\ufeff" + strings.ToUpper(banner) + "% note\n\n2 4 3\r\n" + clean},
	} {
		var warned []string
		got, err := readDense[float64](t, put(t, "in.tsv", c.text), 4, warnings(&warned))
		if assert.NoError(t, err, name) {
			assert.Equal(t, [][]float64{{0, 0.5, 0, 0}, {-3, 0, 4, 0}}, got, name)
			assert.Len(t, warned, min(len(c.warning), 1), name)
			assert.Contains(t, strings.Join(warned, ""), c.warning, name)
		}
	}
}

func TestBadTextIsRefusedByLine(t *testing.T) {
	for text, want := range map[string]string{
		clean + "3\t1\n":                   `in.tsv:4: incomplete line: "3\t1"`,
		clean + "3\t1\t":                   "in.tsv:4: incomplete line",
		clean + "3\t4\t1\n":                "in.tsv:4: column 4 is outside 1..3 (the network takes 3)",
		clean + "-1\t1\t1\n":               "in.tsv:4: row -1 is outside",
		clean + "1e30\t1\t1\n":             "in.tsv:4: row 1e+30 is outside",
		clean + "0\t1\t1\n":                "in.tsv:4: found row 0, but indices start at 1; if this file counts from 0, set Options.ZeroBased",
		clean + "1.5\t1\t1\n":              `in.tsv:4: row "1.5" is not a whole number`,
		clean + "3\t1\tNaN\n":              "in.tsv:4: the value is NaN",
		clean + "3\t1\t1e999\n":            "in.tsv:4: the value is +Inf",
		clean + "3\t1\t1e39\n":             "in.tsv:4: the value is 1e+39, which is too large for float32",
		clean + "3\t1\t1.#INF\n":           `in.tsv:4: value "1.#INF" is not a number`,
		clean + "3\t1\t1_0\n":              `in.tsv:4: value "1_0" is not a number`,
		clean + "3\t1\t0,5\n":              `in.tsv:4: value "0,5" has a decimal comma`,
		clean + "3;1;0,5\n":                `in.tsv:4: value "0,5" has a decimal comma`,
		clean + "3,1,0,5\n":                "if the last comma is a decimal comma",
		clean + "3 1,5\n":                  "in.tsv:4: incomplete line",
		clean + "3,,1,5\n":                 `in.tsv:4: "3,,1,5" has 4 fields`,
		clean + "Total\n":                  "in.tsv:4: incomplete line",
		clean + "\n# c\n2\t1\t0\n":         "in.tsv:6: row 2, column 1 is repeated from line 2",
		"2024 export\n" + clean:            "if this line is a title, begin it with #",
		"i,j,v,note\n1,2,3\n":              "has 3 fields, and the header has 4",
		"row col value\n":                  "no line of numbers",
		"2000000000 1 1\n":                 "over the limit of 16777216 empty rows; if that is right, set Options.Rows to 2000000000",
		clean + strings.Repeat("1", 1<<20): "in.tsv:4: the line is longer than the limit",

		banner:                                  "ends before the line of sizes",
		banner + "2 3\n":                        "in.tsv:2: \"2 3\" is not the numbers of rows, columns and entries",
		banner + "2 3 4\n" + clean:              "it holds 3 of the 4 entries that line 2 promises",
		banner + "2 3 2\n" + clean:              "in.tsv:5: there are more than the 2 entries",
		banner + "2 2 3\n" + clean:              "in.tsv:5: column 3 is outside 1..2 (line 2 says 2 × 2)",
		banner + "2 4 3\n" + clean:              "the inputs are 4 wide, but the network takes 3",
		banner + "2 3 7\n" + clean:              "7 entries do not fit",
		banner + "9999999999 3 3\n" + clean:     "outside the limit",
		banner + "2000000000 3 3\n" + clean:     "empty rows",
		banner + "2000000000 3 5000000000\n":    "cut short",
		strings.Replace(banner, "real", "x", 1): `cannot read Matrix Market "x"`,

		strings.Replace(banner, "general", "symmetric", 1) + "2 2 2\n2 1 5\n1 2 5\n": "in.tsv:4: row 1, column 2 is repeated from line 3",
	} {
		_, err := readDense[float32](t, put(t, "in.tsv", text), 3, files.Options{Format: files.Triplets, Pad: true})
		assert.ErrorContains(t, err, want, "%.80q", text)
	}
}

func TestAFileIsHeldToItsName(t *testing.T) {
	for _, name := range []string{"in.mtx", "in.npy", "in.npz", "in.safetensors"} {
		for _, text := range []string{"", "3 3 3\n" + clean} {
			_, err := readDense[float32](t, put(t, name, text), 3, files.Options{})
			assert.ErrorContains(t, err, name)
		}
	}
	_, err := readDense[float32](t, put(t, "in.tsv.gz", ""), 3, files.Options{})
	assert.ErrorContains(t, err, "cut short")
}

func TestADamagedFirstLineIsNoTitle(t *testing.T) {
	for _, line := range []string{
		"x\t1\t0.5", "1\tx\t0.5", "1\t1\tx", "l\tl\t0.5", "abc\tdef\t0.5", "abc\t1\tdef", "1\t1", "1", "O1\t1\t0.5", "x1x1x0.5",
		"NaN\tNaN\tNaN", "nan\t1\t1", "NA,NA,NA", "\x00\x00\x00", "?\t?\t?", "\t1\t0.5", "junk1\t1\t0.5", "junk 1 1 0.5", "junk\t0.5", "#REF!,1,0.5",
	} {
		_, err := readDense[float32](t, put(t, "in.tsv", line+"\n"+clean), 4, files.Options{})
		assert.ErrorContains(t, err, "in.tsv:1: ", "%q", line)
	}
}

func TestLinesAreCountedAcrossBlocks(t *testing.T) {
	var text strings.Builder
	const rows = 100_000
	for row := 1; row <= rows; row++ {
		fmt.Fprintf(&text, "%d\t%d\t1\r\n", row, row%3+1)
		if row%1000 == 0 {
			text.WriteString("# a thousand\r\n")
		}
	}
	_, err := files.OpenInputs[float32](put(t, "in.tsv", text.String()+"50001 1 2\n"), 4, files.Options{})
	require.ErrorContains(t, err, "in.tsv:100101: row 50001, column 1 is repeated from line 50051")
	_, err = files.OpenInputs[float32](put(t, "in.tsv", text.String()+"oops\n"), 4, files.Options{})
	require.ErrorContains(t, err, "in.tsv:100101: incomplete line")
}

func TestOptionsDescribeInputs(t *testing.T) {
	path := put(t, "in.csv", "0,1,5\n")
	got, err := readDense[float32](t, path, 2, files.Options{ZeroBased: true, Transpose: true, Rows: 3})
	require.NoError(t, err)
	require.Equal(t, [][]float32{{0, 0}, {5, 0}, {0, 0}}, got)

	got, err = readDense[float32](t, put(t, "empty.tsv", ""), 3, files.Options{})
	require.NoError(t, err)
	require.Empty(t, got)

	_, err = readDense[float32](t, put(t, "in.tsv", clean), 4, files.Options{Rows: 1})
	require.ErrorContains(t, err, "in.tsv:2: row 2 is outside 1..1 (Options.Rows is 1)")
}

func TestCategories(t *testing.T) {
	for text, want := range map[string][]int{
		"":                                      {},
		"\ufeffrow\r\n9\r\n2.0\r\n":             {1, 8},
		banner + "1 9 3\n1 9 1\n1 2 1\n1 3 0\n": {1, 8},
	} {
		got, err := files.ReadCategories(put(t, "truth", text))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for text, want := range map[string]string{
		"3\n0\n":           "truth:2: row 0 is outside",
		"about 3\n4\n":     "truth:1: ",
		"3\n4\n3\n":        "truth:3: row 3 is repeated from line 1",
		clean:              "truth:1: ",
		banner + "2 2 0\n": "must be a vector",
	} {
		_, err := files.ReadCategories(put(t, "truth", text))
		require.ErrorContains(t, err, want)
	}
}

func TestLAGraphSubsetAgreesWithTheOfficialAnswer(t *testing.T) {
	subset, err := files.ReadCategories(testenv.Data(t, "lagraph/neuron1024-l120-categories_subset.mtx"))
	require.NoError(t, err)
	official, err := files.ReadCategories(testenv.Data(t, "challenge/neuron1024-l120-categories.tsv"))
	require.NoError(t, err)
	require.Len(t, official, 1812)
	require.Equal(t, official[:19], subset)

	inputs, err := files.OpenInputs[float32](testenv.Data(t, "lagraph/sparse-images-1024_subset.mtx"), 1024, files.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	all, err := inputs.Slice(0, 1200)
	require.NoError(t, err)
	require.Len(t, all.Index, 122713)
}
