package files_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/numpy"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse/files"
)

const table = "0.5,0,1,2\n-3,4.25,0,1\n"

func TestTablesAsPeopleSaveThem(t *testing.T) {
	for name, c := range map[string]struct{ text, column, labels string }{
		"clean":           {text: table},
		"header":          {text: "a,b,c,d\n" + table},
		"title":           {text: "Test set\n\na,b,c,d\n" + table},
		"pandas":          {text: ",a,b,c,d\n0,0.5,0,1,2\n1,-3,4.25,0,1\n"},
		"pandas twice":    {text: ",Unnamed: 0,a,b,c,d\n0,0,0.5,0,1,2\n1,1,-3,4.25,0,1\n"},
		"pandas array":    {text: ",0,1,2,3\n0,0.5,0,1,2\n1,-3,4.25,0,1\n"},
		"pandas no index": {text: "0,1,2,3\n0.5,0.0,1.0,2.0\n-3.0,4.25,0.0,1.0\n"},
		"named index":     {text: "id,a,b,c,d\n17,0.5,0,1,2\n4,-3,4.25,0,1\n"},
		"text index":      {text: "a,0.5,0,1,2\nb,-3,4.25,0,1\n"},
		"marked ids":      {text: "id,a,b,c,d\n# a note\n#7,0.5,0,1,2\n%8,-3,4.25,0,1\n"},
		"ids under a #":   {text: "#,a,b,c,d\nx,0.5,0,1,2\n# 8,-3,4.25,0,1\n"},
		"marked labels":   {text: "label,a,b,c,d\n//,0.5,0,1,2\nx,-3,4.25,0,1\n", labels: "// x"},
		"a row left out":  {text: "0.5,0,1,2\n#9,9,9,9\n-3,4.25,0,1\n"},
		"no final end":    {text: strings.TrimSpace(table)},
		"blank lines":     {text: "\n0.5,0,1,2\n \n\n-3,4.25,0,1\n\n"},
		"numbered title":  {text: "Test set,2024\n,,,\na,b,c,d\n" + table},
		"a point":         {text: "x,y,z,t\n" + table},
		"R's row names":   {text: "\"a\",\"b\",\"c\",\"d\"\n\"17\",0.5,0,1,2\n\"4\",-3,4.25,0,1\n"},
		"R":               {text: "\"a\" \"b\" \"c\" \"d\"\n\"1\" 0.5 0 1 2\n\"2\" -3 4.25 0 1\n"},
		"booleans":        {text: "a,b,c,d\n0.5,0,True,2\n-3,4.25,False,1\n"},
		"savetxt":         {text: "# a b label c d\n5e-01 0e+00 7e+00 1e+00 2e+00\n-3e+00 4.25e+00 0e+00 0e+00 1e+00\n", labels: "7 0"},
		"Excel":           {text: "\ufeffsep=;\r\na;b;c;d;;\r\n0,5;0;1;2;;\r\n-3;4,25;0;1;;\r\n;;;;;\r\n"},
		"empty column":    {text: "\t0.5\t0\t1\t2\n\t-3\t4.25\t0\t1\n"},
		"label":           {text: "Label,a,b,c,d\n3.0,0.5,0,1,2\n1,-3,4.25,0,1\n", labels: "3 1"},
		"named label":     {text: "a,b,c,d,kind\n0.5,0,1,2,\"x,y\"\n-3,4.25,0,1,z\n", column: "kind", labels: "x,y z"},
		"numbered label":  {text: "0.5,0,1,2,cat\n-3,4.25,0,1,dog\n", column: "5", labels: "cat dog"},
		"svmlight":        {text: "# c\n+1 qid:3 1:0.5 3:1 4:2 # d\n-1 1:-3 2:4.25 4:1\n", labels: "1 -1"},
		"svmlight from 0": {text: "2 0:0.5 2:1 3:2\n0 0:-3 1:4.25 3:1\n", labels: "2 0"},
	} {
		var warned []string
		options := warnings(&warned)
		options.LabelColumn = c.column
		path := put(t, "in.csv", c.text)
		inputs, err := files.OpenInputs[float64](path, 4, options)
		if assert.NoError(t, err, name) {
			assert.Equal(t, [][]float64{{0.5, 0, 1, 2}, {-3, 4.25, 0, 1}}, dense(t, inputs), name)
			assert.Equal(t, c.labels, strings.Join(inputs.Labels(), " "), name)
			assert.Equal(t, c.labels != "", dataset.MayHaveLabels([]string{path}, 4, &matrix.Options{LabelColumn: c.column}), name)
			assert.Empty(t, warned, name)
			require.NoError(t, inputs.Close())
		}
	}
}

func TestBadTablesAreRefusedByLine(t *testing.T) {
	for text, want := range map[string]string{
		table + "1,2,3\n":                          `in.csv:3: "1,2,3" has 3 cells, and the table has 4 columns`,
		table + "1,,3,4\n":                         "in.csv:3: column 2: the cell is empty",
		"a,b,c,d\n" + table + "1,NaN,3,4\n":        `in.csv:4: column 2, "b": the value is NaN`,
		table + "1,2,1e39,4\n":                     "too large for float32",
		table + "1,2,5%,4\n":                       `"5%" is not a number`,
		table + "#N/A,2,3,4\n":                     "in.csv:3: column 1",
		table + "1,\"2,3,4\n":                      "in.csv:3: a quote is out of place",
		"x,0,1,3\n" + table:                        "in.csv:1: column 1",
		"NA,NA,NA,NA\n" + table:                    "in.csv:1: column 1",
		"1;1,234;3;4\n":                            "has a decimal comma or a thousands separator",
		"7,1,2,3,4\n9,1,2,3,4\n":                   "5 columns of values, but the network takes 4; name any column of true classes in Options.LabelColumn",
		"1,2\n3,4\n":                               "2 columns of values, but the network takes 4",
		",a,b,c,d\n0,1,2,3,4\nTotal,1,2,3,4\n":     "remove any line of totals",
		"1 0:1\n1 4:1\n":                           "run from 0 to 4, which makes 5 features",
		"id,a,b,c,d\nx,1,2,3,4\n#7,1,,3,4\n":       `in.csv:3: column 3, "b": the cell is empty`,
		"id,a,b,c,d\n6,n/b,n/b,n/b,4\n7,1,2,3,4\n": `in.csv:2: column 2`,
		"a,b,c,d\n":                                "no line of numbers",
		"1 1:1\n1 5:1\n":                           "in.csv:2: index 5 is outside 0..4",
		"1 1:1\n1 2:1 2:1\n":                       "in.csv:2: index 2 follows index 2",
		"1 1:1\n1 2:1 3\n":                         `in.csv:2: "3" is not index:value`,
		"1 1:1\n1 2000000000:1\n":                  "index 2000000000 is outside",
	} {
		_, err := readDense[float32](t, put(t, "in.csv", text), 4, files.Options{})
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestThreeColumnsAreWhatOnlyTheyCanBe(t *testing.T) {
	const people, refused = "34,2,41.5\n51,1,72\n", 0
	for _, c := range []struct {
		text        string
		width, rows int
	}{
		{"age,children,income\n" + people, 3, refused},
		{"sample,feature,value\n" + people, 3, refused},
		{"Some people\n" + people, 3, refused},
		{people, 3, refused},
		{"from,to,value,fee\n1,2,3,4\n", 4, refused},
		{"age,children,income\n" + people, 4, 51},
		{"age,children,income\n" + people, 2, 51},
		{"row,col,value\n" + people, 3, 51},
		{",row,col,value\n0,34,2,41.5\n1,51,1,72\n", 3, 51},
		{"age,children,income\n34,4,41\n51,1,72\n", 3, 2},
		{"0.5,2,1\n-1,3,1\n", 3, 2},
		{",a,b\n0,1,2\n1,1,2\n", 2, 2},
		{"a,b,label\n5,1,2\n9,1,2\n", 2, 2},
	} {
		var warned []string
		got, err := readDense[float32](t, put(t, "in.csv", c.text), c.width, warnings(&warned))
		if c.rows == refused {
			assert.ErrorIs(t, err, files.ErrAmbiguous, c)
		} else {
			assert.NoError(t, err, c)
		}
		assert.Len(t, got, c.rows, c)
		assert.Empty(t, warned, c)
	}
}

func idxOf(element byte, data []byte, shape ...uint32) []byte {
	file, _ := binary.Append([]byte{0, 0, element, byte(len(shape))}, binary.BigEndian, shape)
	return append(file, data...)
}

func npyOf(order, shape string, values []float32) []byte {
	dict := fmt.Sprintf("{'descr': '<f4', 'fortran_order': %s, 'shape': (%s), }\n", order, shape)
	return slices.Concat([]byte(npy.Magic+"\x01\x00"), []byte{byte(len(dict)), 0}, []byte(dict), raw.Bytes(values))
}

// The shapes give many blocks, and lines that are longer than a block.
func TestRandomRowsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(16, 4))
	for _, shape := range [][2]int{{1, 4}, {7, 5}, {9000, 6}, {15, 30000}} {
		rows, width := shape[0], shape[1]
		want, labels := make([][]float32, rows), make([]string, rows)
		var csv, svm strings.Builder
		csv.WriteString("label" + strings.Repeat(",f", width) + "\n")
		for i := range want {
			want[i], labels[i] = make([]float32, width), fmt.Sprint(random.IntN(10))
			csv.WriteString(labels[i])
			svm.WriteString(labels[i])
			for j := range want[i] {
				if j == 0 || j == width-1 && i == rows-1 || random.IntN(4) > 0 {
					want[i][j] = float32(random.NormFloat64())
					fmt.Fprintf(&svm, " %d:%v", j+1, want[i][j])
				}
				fmt.Fprintf(&csv, ",%v", want[i][j])
			}
			csv.WriteString("\r\n")
			svm.WriteString("\n")
		}
		elements, _ := binary.Append(nil, binary.BigEndian, slices.Concat(want...))
		for name, file := range map[string]string{"csv": csv.String(), "svm": svm.String(), "idx": string(idxOf(0x0d, elements, uint32(rows), 1, uint32(width)))} {
			inputs, err := files.OpenInputs[float32](put(t, name, file), width, files.Options{})
			require.NoError(t, err, name)
			require.True(t, slices.EqualFunc(want, dense(t, inputs), slices.Equal), name, shape)
			require.True(t, name == "idx" || slices.Equal(labels, inputs.Labels()), name, shape)
			require.NoError(t, inputs.Close())
		}
		got, err := files.ReadLabels(put(t, "labels", csv.String()))
		require.NoError(t, err)
		require.Equal(t, labels, got)
	}
}

func TestArraysOfSeveralDimensions(t *testing.T) {
	want := [][]float32{{1, 2, 3, 4, 5, 6}, {7, 8, 9, 10, 11, 12}}
	for _, file := range [][]byte{
		npyOf("False", "2, 2, 3", slices.Concat(want...)),
		npyOf("True", "2, 2, 3", []float32{1, 7, 4, 10, 2, 8, 5, 11, 3, 9, 6, 12}),
		idxOf(0x08, []byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 2, 2, 3),
	} {
		got, err := readDense[float32](t, put(t, "in", file), 6, files.Options{})
		require.NoError(t, err)
		require.Equal(t, want, got)
		_, err = readDense[float32](t, put(t, "in", file), 7, files.Options{})
		require.ErrorContains(t, err, "each input has 6 values, but the network takes 7")
	}
}

func TestPaddingHidesNoMistake(t *testing.T) {
	for shape, want := range map[[2]int]string{{28, 28}: "a.reshape(1, -1)", {784, 20}: "--transpose", {784, 900}: "--transpose"} {
		path := put(t, "in.npy", append(npy.Header[float32](shape[0], shape[1]), make([]byte, 4*shape[0]*shape[1])...))
		_, err := files.OpenInputs[float32](path, 784, files.Options{})
		require.ErrorContains(t, err, want)
		_, err = readDense[float32](t, path, 784, files.Options{Pad: true})
		require.Equal(t, shape[1] > 784, err != nil)
	}
}

func TestMNISTImagesAreInputs(t *testing.T) {
	inputs, err := files.OpenInputs[float32](testenv.Data(t, "mnist/train-images-idx3-ubyte.gz"), 784, files.Options{InputScale: 1.0 / 255})
	require.NoError(t, err)
	defer inputs.Close()
	all, err := inputs.Slice(0, 60000)
	require.NoError(t, err)
	sum := 0.0
	for _, x := range all.Value {
		sum += float64(x)
	}
	require.InDelta(t, 0.1307, sum/(60000*784), 1e-4, "the mean by which MNIST is usually normalised")
}

func TestShards(t *testing.T) {
	parts := map[string]string{"part-9.csv": "a,b\n1,2\n", "part-10.csv": "a,b\n3,4\n5,6\n", "_SUCCESS": ""}
	for k := range 9 {
		parts[fmt.Sprintf("part-%d.csv", k)] = ""
	}
	folder := putFolder(t, parts)
	packed := filepath.Join(t.TempDir(), "all.safetensors")
	require.NoError(t, files.ConvertInputs(t.Context(), packed, folder, files.Options{}))
	inputs, err := files.OpenShards[float32]([]string{folder, put(t, "none.tsv", ""), packed}, 2, files.Options{InputScale: 2})
	require.NoError(t, err)
	defer inputs.Close()
	want := [][]float32{{2, 4}, {6, 8}, {10, 12}, {2, 4}, {6, 8}, {10, 12}}
	for first := range want {
		for end := first; end <= len(want); end++ {
			b, err := inputs.Slice(first, end)
			require.NoError(t, err)
			require.Equal(t, want[first:end], dense(t, b))
		}
	}
	link := filepath.Dir(packed) + "/link.tsv"
	require.NoError(t, os.Symlink(packed, link))
	for _, path := range []string{link, folder + "/part-9.csv", folder + "/part-11.csv"} {
		_, err = files.CreateCategories[float32](path)
		require.ErrorContains(t, err, "the input", path)
	}

	for want, shards := range map[string]map[string]string{
		"in another order":               {"0.csv": "a,b\n1,2\n", "1.csv": "b,a\n1,2\n"},
		"the other has none":             {"0.csv": "a,b,label\n1.5,2,1\n", "1.csv": "a,b\n1,2\n"},
		"different series":               {"x0.csv": "", "y0.csv": ""},
		"have the same number":           {"x0.csv": "", "x0.tsv": ""},
		"is one of 3 shards":             {"x-1-of-3.csv": "", "x-2-of-3.csv": ""},
		`missing before "p3.csv"`:        {"p0.csv": "", "p1.csv": "", "p3.csv": ""},
		`missing before "p2.csv"`:        {"p2.csv": "", "p3.csv": ""},
		`missing before "p5.csv"`:        {"p5.csv": ""},
		`missing before "d2-p1.csv"`:     {"d1-p0.csv": "", "d1-p1.csv": "", "d2-p1.csv": ""},
		"named like the shards":          {"data.csv": "", "data (1).csv": ""},
		"2.csv: the header names":        {"0.csv": "1,2\n", "1.csv": "a,b\n1,2\n", "2.csv": "b,a\n1,2\n"},
		"0.csv:2: the cells of this row": {"0.csv": "1,2\n,\n", "1.csv": "1,2\n"},
		"found no shards":                {"x.csv": ""},
		"1.csv:1: the table has":         {"0.csv": "1,2\n", "1.csv": "1,2,3,4\n"},
	} {
		_, err := files.OpenInputs[float32](putFolder(t, shards), 2, files.Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestLabels(t *testing.T) {
	for _, file := range []string{
		"2\n0\n1\n", "2.0e+00\r\n0\r\n1", "digit\n2\n0\n1\n", "2,0,1\n", "2 0 1\n", ",0\n0,2\n1,0\n2,1\n", "a,label,b\n9,2,9\n9,0,9\n9,1,9\n",
		string(npyOf("False", "3,", []float32{2, 0, 1})), string(npyOf("False", "3, 3", []float32{0, 0, 1, 1, 0, 0, 0, 1, 0})),
		string(idxOf(0x08, []byte{2, 0, 1}, 3)),
	} {
		got, err := files.ReadLabels(put(t, "labels", file))
		assert.NoError(t, err, "%q", file)
		assert.Equal(t, []string{"2", "0", "1"}, got, "%q", file)
	}
	got, err := files.ReadLabels(put(t, "labels", "class\nankle boot\ncoat\nankle boot\n"))
	require.NoError(t, err)
	require.Equal(t, []string{"ankle boot", "coat", "ankle boot"}, got)

	for file, want := range map[string]string{"1,2\n3,4\n": "one a line", string(npyOf("False", "1, 2", []float32{1, 1})): "not one-hot"} {
		_, err := files.ReadLabels(put(t, "labels", file))
		assert.ErrorContains(t, err, want)
	}
}

func TestOtherFormatsAreReadOrNamed(t *testing.T) {
	got, err := readDense[float32](t, "testdata/table.csv.bz2", 4, files.Options{})
	require.NoError(t, err)
	require.Equal(t, [][]float32{{0.5, 0, 1, 2}, {-3, 4.25, 0, 1}}, got)
	_, err = files.CreateCategories[float32](t.TempDir() + "/out.tsv.bz2")
	require.ErrorIs(t, err, files.ErrExtension)

	for file, want := range map[string]string{
		"\x80\x04\x95\x10": "skl2onnx", "\x78\x5e\x01\x02": "joblib", "\xfd7zXZ\x00": "xz", "\x89HDF\r\n\x1a\n": "HDF5", "PAR1\x15": "Parquet",
	} {
		_, err := files.OpenNetwork(put(t, "model", file), files.Options{})
		assert.ErrorContains(t, err, want)
	}
}

func fuzzFormat(f *testing.F, format matrix.Format, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		validOrRefused(t, func(req *matrix.Request[float32]) error {
			req.Format, req.Width = format, len(file)%5
			return text.Read(t.Context(), bytes.NewReader(file), req)
		})
	})
}

func FuzzTable(f *testing.F) {
	fuzzFormat(f, matrix.Table, table, "T\n;label;b\n0;x;0,5\n;;\n", "# a b\n1 2\n", "\"a\" \"b\"\n\"1\" 2 3\n", "0,1\n.5,.5\n")
}

func FuzzSVMLight(f *testing.F) {
	fuzzFormat(f, matrix.SVMLight, "1 qid:1 1:2 3:4 # c\n-1\n", "0 0:1\n")
}

func FuzzLabels(f *testing.F) {
	f.Add([]byte(",label\n0,cat\n1,2.0\n"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if labels, err := text.ReadLabels(t.Context(), bytes.NewReader(file)); err == nil {
			require.LessOrEqual(t, len(labels), len(file))
		}
	})
}

func FuzzIDX(f *testing.F) {
	f.Add(idxOf(0x0b, []byte{1, 2, 3, 4}, 1, 2, 1))
	f.Fuzz(func(t *testing.T, file []byte) {
		validOrRefused(t, func(req *matrix.Request[float32]) error {
			return numpy.ReadIDX(t.Context(), bytes.NewReader(file), req)
		})
	})
}
