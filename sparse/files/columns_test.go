package files_test

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// shown returns inputs as "1 2|3 4", followed by any kept cells in brackets, and by any labels.
func shown(t testing.TB, options files.Options, width int, paths ...string) (string, error) {
	t.Helper()
	inputs, err := files.OpenShards[float64](paths, width, options)
	if err != nil {
		return "", err
	}
	defer inputs.Close()
	count, width := inputs.Dims()
	var rows []string
	for cells, err := range inputs.Kept() {
		require.NoError(t, err)
		b, err := inputs.Slice(len(rows), len(rows)+1)
		require.NoError(t, err)
		row := make([]float64, width)
		index, value := b.Row(0)
		require.IsIncreasing(t, index)
		for k, at := range index {
			row[at] = value[k]
		}
		text := strings.Trim(fmt.Sprint(row), "[]")
		if len(cells) > 0 {
			text += fmt.Sprintf(" [%s]", strings.Join(cells, "/"))
		}
		rows = append(rows, text)
	}
	require.Len(t, rows, count)
	return strings.TrimSpace(strings.Join(rows, "|") + " " + strings.Join(inputs.Labels(), " ")), nil
}

func named(names ...string) files.Options { return files.Options{Columns: names} }

func TestColumnsAreMatchedByName(t *testing.T) {
	for name, text := range map[string]string{
		"in order":      "a,b\n1,2.5\n0,4\n",
		"swapped":       "b,a\n2.5,1\n4,0\n",
		"like triplets": "row,a,b\n1,1,2.5\n2,0,4\n",
		"spare text":    "name,b,city,note,a,id,target\nAl,2.5,\"Paris, TX\",a b c,1,x,y\nBo,4,,,0,,\n",
		"titles":        "Values of a and b\n# a note\n\nb,x,a\n2.5,p,1\n4,q,0\n",
		"Excel":         "\ufeffsep=;\r\nb;version;a;;\r\n2,5;1.2;1;;\r\n4;1.3;0;;\r\n;;;;\r\n",
		"other commas":  "tags\tb\ta\nx,1,2,3,4,5\t2.5\t1\ny,1,2,3,4,5\t4\t0\n",
		"pandas":        ",b,a\n7,2.5,1\n3,4,0\n",
		"R":             "\"b\" \"a\" \"z\"\n\"17\" 2.5 1 NA\n\"4\" 4 0 NA\n",
		"R with gaps":   "\"b\",\"a\",\"z\"\n\"17\",2.5,1,\n\"4\",4,0,\n",
		"savetxt":       "# b a\n2.5 1\n4 0\n",
		"marked ids":    "key,b,a\n#x,2.5,1\n# a note\n%y,4,0\n",
		"spare gaps":    "age,b,a\n30,2.5,1\n,4,0\n",
		"spare twice":   "z,b,z,a\n1,2.5,1,1\n1,4,1,0",
	} {
		path := put(t, "in.csv", text)
		for _, options := range []files.Options{named("a", "b"), {Features: []files.Feature{{Name: "a"}, {Name: " b"}}}} {
			got, err := shown(t, options, 2, path)
			if assert.NoError(t, err, name) {
				assert.Equal(t, "1 2.5|0 4", got, name)
			}
		}
	}
}

func TestColumnsFollowTheOptions(t *testing.T) {
	model := []files.Feature{{Name: "a"}, {Name: "b"}}
	for _, c := range []struct {
		text    string
		options files.Options
		want    string // or a part of the error
	}{
		{"1,2\n3,4\n", files.Options{Features: model}, "1 2|3 4"},
		{"# a and more\n1,2\n3,4\n", files.Options{Features: model}, "1 2|3 4"},
		{"b,label,a\n1,cat,2\n", files.Options{Features: model}, "2 1 cat"},
		{"id,label\n1,2\n", named("label", "id"), "2 1"},
		{"x,5,6\ny,7,8\n", named("3", "2"), "6 5|8 7"},
		{"a,B,c\n1,2,3\n", files.Options{Features: model}, `no column "b", which the network takes, though it has "B"`},
		{"p,q\n1,2\n", files.Options{Features: model}, `no column "a", "b", which the network takes; its columns are "p", "q"; add what is missing`},
		{"p,q\n1,2\n", files.Options{Features: model, Columns: []string{"q", "p"}}, "2 1"},
		{"a,c\n1,2\n", named("a", "b"), `no column "b", which Options.Columns names`},
		{"a,b,a\n1,2,3\n", named("a", "b"), `two columns are named "a"`},
		{"a,b\n1,2\n", named("a", "a"), `two features are named "a"`},
		{"a,b\n1,2\n", named("a"), "names 1 features, but the network takes 2"},
		{"1,2\n3,4\n", named("a", "b"), "the table has no header; give the column's number"},
		{"1 1:1 2:1\n", named("a", "b"), "this file is no table"},
		{"a,b\n1,2\n", files.Options{Features: model, LabelColumn: "a"}, `column "a" is a feature`},
		{"a,b\n1,2\n3\n", named("a", "b"), `in.csv:3: "3" has 1 cells`},
		{"b,a\n1,2\n3,\n", named("a", "b"), `in.csv:3: column 2, "a": the value is missing`},
		{"id,a,b\n1,1,2\n2,3,4\nTotal,4,6\n", named("a", "b"), "remove any line of totals"},
		{"firm,2019,2020\nx,1,2\ny,3,4\n", named("2020", "2019"), "for a header set Options.Header to true"},
		{"firm,2019,2020\nx,1,2\ny,3,4\n", files.Options{Columns: []string{"2020", "2019"}, Header: new(true)}, "2 1|4 3"},
		{"a b\n17 1 2\n4 3 4\n", named("b", "a"), `set Options.SkipColumns to "1"`},
		{"a b\n17 1 2\n4 3 4\n", files.Options{Columns: []string{"b", "a"}, SkipColumns: []string{"1"}}, "2 1|4 3"},
		{"a b\n17 1 2\n4 3 4\n", files.Options{SkipColumns: []string{"1"}}, "1 2|3 4"},

		{"a,key,b,label\n1,007,2,x\n3,\"p, \"\"q\"\"\",4,y\n", files.Options{Keep: []string{"label", "key"}}, `1 2 [x/007]|3 4 [y/p, "q"] x y`},
		{"k1,1,2\n#k2,3,4\n", files.Options{Keep: []string{"1"}}, "1 2 [k1]|3 4 [#k2]"},
		{"id,a,b\n1,1,2\nC2,3,4\n", files.Options{Keep: []string{"id"}}, "1 2 [1]|3 4 [C2]"},
		{"id,a,b\n1,1,2\nTotal,1,2\n", files.Options{Keep: []string{"id"}}, `if this is a row, set Options.SkipColumns to "id"`},
		{"id,a,b\n1,1,2\nTotal,1,2\n", files.Options{Keep: []string{"id"}, SkipColumns: []string{"id"}}, "1 2 [1]|1 2 [Total]"},
		{"a,b\n1.50,2\n", files.Options{Keep: []string{"a"}}, "no feature unless Options.Columns names it"},
		{"a,b\n1.50,2\n", files.Options{Keep: []string{"a"}, Columns: []string{"a", "b"}}, "1.5 2 [1.50]"},
		{"a,b\n1,2\n", files.Options{Keep: []string{"id"}}, `Options.Keep names "id", which is not in the header`},
		{"k,k,a,b\n1,2,3,4\n", files.Options{Keep: []string{"k"}, Features: model}, "list the number of one"},
		{"k,k,a,b\n1,2,3,4\n", files.Options{Keep: []string{"2"}, Features: model}, "3 4 [2]"},
	} {
		if got, err := shown(t, c.options, 2, put(t, "in.csv", c.text)); err != nil {
			assert.ErrorContains(t, err, c.want, "%q", c.text)
		} else {
			assert.Equal(t, c.want, got, "%q", c.text)
		}
	}
}

func TestCellsHoldWhatTheirFeaturesAllow(t *testing.T) {
	colours := []string{"red", " dark blue", "#0f0", "NA"}
	strict := []files.Feature{{Name: "colour", Categories: colours}, {Name: "size"}}
	lenient := []files.Feature{{Name: "colour", Categories: colours, Unknown: new(-1)}, {Name: "size", Imputed: true}}
	imputed := []files.Feature{{Name: "colour", Categories: colours, Imputed: true}, {Name: "size", Imputed: true}}
	nameless := []files.Feature{{Categories: colours, Unknown: new(9)}, {Imputed: true}}
	words := []files.Feature{{Name: "from", Categories: colours}, {Name: "to", Categories: colours}}
	for _, c := range []struct {
		text     string
		features []files.Feature
		want     string // or a part of the error
	}{
		{"colour,size\nred,1\n#0f0,2\ndark blue,3\nNA,4\n", strict, "0 1|2 2|1 3|3 4"},
		{"colour,size\n#0f0,2\n", strict, "2 2"},
		{"to;from\nred;dark blue\nNA;red\n", words, "1 0|0 3"},
		{"dark blue,red\nred,NA\n", words, "1 0|0 3"},
		{"size,colour\n1,Red\n", strict, `in.csv:2: column 2, "colour": "Red" is none of the network's categories, which are "red"`},
		{"colour,size\nred,NaN\n", strict, `column 2, "size": the value is missing`},
		{"colour,size\npink,\nred,NA\nred,nan\nred,#N/A\n", lenient, "-1 NaN|0 NaN|0 NaN|0 NaN"},
		{"colour,size\n,1\n", lenient, `column 1, "colour": the value is missing`},
		{"colour,size\nred,inf\n", lenient, "must be finite"},
		{"colour,size\nred,big\n", lenient, `"big" is not a number`},
		{"colour,size\nred,1\n,\nred,2\n", lenient, "Options.SkipEmptyRows"},
		{"size,colour\n,\n1,null\n\n,NA\n", imputed, "NaN NaN|NaN 1|3 NaN"},
		{"dark blue,\nred,\npink,2\n", nameless, "1 NaN|0 NaN|9 2"},
		{"x,size\nred,1\n", nameless, "0 1"},
		{"pink,NaN\nred,1\n", nameless, "9 NaN|0 1"},
		{"pink,None\nred,1\n", nameless, "could be a row or a header"},
		{"1 1:1 2:1\n", nameless, "its inputs must be a table"},
	} {
		if got, err := shown(t, files.Options{Features: c.features}, 2, put(t, "in.csv", c.text)); err != nil {
			assert.ErrorContains(t, err, c.want, "%q", c.text)
		} else {
			assert.Equal(t, c.want, got, "%q", c.text)
		}
	}

	path := put(t, "in.csv", "pink,None\nred,1\n")
	for header, want := range map[bool]string{true: "0 1", false: "9 NaN|0 1"} {
		got, err := shown(t, files.Options{Features: nameless, Header: &header}, 2, path)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := shown(t, files.Options{Features: nameless, InputScale: 2}, 2, path)
	assert.ErrorContains(t, err, "Options.InputScale can't apply")
	assert.ErrorContains(t, files.ConvertInputs(t.Context(), path+".npy", path, files.Options{Features: nameless}), "no place for categories")

	_, err = shown(t, files.Options{Features: []files.Feature{{Name: "x", Imputed: true}}}, 1, put(t, "in.csv", "x\n1\n\n2\n"))
	assert.ErrorContains(t, err, "in.csv:3: the cells of this row are all empty")

	array := put(t, "in.npy", npyOf("False", "1, 2", []float32{1, float32(math.NaN())}))
	got, err := shown(t, files.Options{Features: []files.Feature{{}, {Imputed: true}}, InputScale: 2}, 2, array)
	require.NoError(t, err)
	assert.Equal(t, "2 NaN", got)
	_, err = shown(t, files.Options{Features: []files.Feature{{Imputed: true}, {}}}, 2, array)
	assert.ErrorContains(t, err, "element [0, 1] is NaN")
}

func TestEachShardIsMatchedByItsOwnHeader(t *testing.T) {
	first, second, bare := put(t, "1.csv", "id,a,b\nx,1,2\n"), put(t, "2.csv", "b,z,a,id\n4,0,3,y\n"), put(t, "3.csv", "5,6\n")
	options := files.Options{Features: []files.Feature{{Name: "a"}, {Name: "b"}}, Keep: []string{"id"}}
	got, err := shown(t, options, 2, first, put(t, "empty.csv", "a,b,id\n"), second)
	require.NoError(t, err)
	assert.Equal(t, "1 2 [x]|3 4 [y]", got)

	options.Keep = nil
	_, err = shown(t, options, 2, second, bare)
	assert.ErrorContains(t, err, "give every shard a header")
	_, err = shown(t, files.Options{}, 2, first, put(t, "2.csv", "b,a\n4,3\n"))
	assert.ErrorContains(t, err, "list the features in Options.Columns")
}

// namedPredictions returns the file for a table of one feature, whose value is the best class, and whose rows come a few at a time.
func namedPredictions(t *testing.T, table, name string, top int, classes []string, keep ...string) string {
	inputs, err := files.OpenInputs[float32](put(t, "in.csv", table), 1, files.Options{Columns: []string{"x"}, Keep: keep})
	require.NoError(t, err)
	defer inputs.Close()
	path := filepath.Join(t.TempDir(), name)
	w, err := files.CreateNamedPredictions(path, top, inputs, classes)
	require.NoError(t, err)
	rows, _ := inputs.Dims()
	for first := 0; first < rows; first += 1000 {
		out := &sparse.Output[float32]{First: first, Rows: min(1000, rows-first), Width: 2}
		b, err := inputs.Slice(first, first+out.Rows)
		require.NoError(t, err)
		for i := range out.Rows {
			if index, _ := b.Row(i); len(index) > 0 {
				out.Live, out.Values = append(out.Live, first+i), append(out.Values, -0.25, 0.99)
			}
		}
		require.NoError(t, w.Write(out))
	}
	require.NoError(t, w.Commit())
	return string(contentsOf(t, path))
}

func TestNamedPredictions(t *testing.T) {
	assert.Equal(t, "id,class,score\n5000,barolo,0.99\n\"a,\"\"b\"\"\",barbera,0\n",
		namedPredictions(t, "x,id\n1,5000\n0,\"a,\"\"b\"\"\"\n", "out.csv", 1, []string{"barbera", "barolo"}, "id"))
	assert.Equal(t, "class\tcolumn1\tpredicted_class\tscore\nk\t7\t1\t0.99\nk\t7\t0\t-0.25\n",
		namedPredictions(t, ",x,class\n7,1,k\n", "out.tsv", 2, nil, "class", "1"))

	table, want := "x,=id\n", "'=id,class,score\n"
	for cell, isFormula := range map[string]bool{"=1+1": true, "@SUM(A1)": true, "+a": true, "-2+3": true, "-inf": true, "-5": false, "+1.5e-3": false, "a=b": false, "": false} {
		if table += "1," + cell + "\n"; isFormula {
			want += "'"
		}
		want += cell + ",'=b,0.99\n"
	}
	assert.Equal(t, want, namedPredictions(t, table, "out.csv", 1, []string{"a", "=b"}, "=id"))
}

func TestKeptCellsOutgrowMemory(t *testing.T) {
	var table, want strings.Builder
	table.WriteString("id,x\n")
	want.WriteString("id,class,score\n")
	for i := range 30_000 {
		fmt.Fprintf(&table, "%0100d,%d\n", i, i%2)
		fmt.Fprintf(&want, "%0100d,%s\n", i, []string{"0,0", "1,0.99"}[i%2])
	}
	require.True(t, want.String() == namedPredictions(t, table.String(), "out.csv", 1, nil, "id"))

	path := put(t, "in.csv", table.String())
	t.Setenv("TMPDIR", path+".absent")
	_, err := files.OpenInputs[float32](path, 1, files.Options{Keep: []string{"id"}})
	require.ErrorContains(t, err, "a scratch file")
}

func TestExtremeClassification(t *testing.T) {
	for text, want := range map[string]string{
		"2 3 9\n1,8 1:5\n2 2:1\n":       "0 5 0|0 0 1 1,8 2",
		"3 3 9\r\n 1:5\r\n \r\n4,5\r\n": "0 5 0|0 0 0|0 0 0   4,5",
		"1 3 9\n7 1:5\n":                "0 5 0 7",
		"1.0,2 0:5\n \n3 2:1\n":         "5 0 0|0 0 0|0 0 1 1,2  3",
		"3 3 9\n1 1:5\n2 2:1\n":         "in.txt:1: the header says that there are 3 rows, but the file has 2",
		"1 4 9\n1 1:5\n":                "4 features, but the network takes 3",
		"1 2 9\n1 1:5\n":                "set Options.Pad",
		"1 3 9\n1 3:5\n":                "if they count from 1, set Options.OneBased",
	} {
		if got, err := shown(t, files.Options{}, 3, put(t, "in.txt", text)); err != nil {
			assert.ErrorContains(t, err, want, "%q", text)
		} else {
			assert.Equal(t, want, got, "%q", text)
		}
	}
	got, err := shown(t, files.Options{OneBased: true, Pad: true}, 3, put(t, "in.txt", "1 2 9\n1 2:5\n"))
	require.NoError(t, err)
	assert.Equal(t, "0 5 0 1", got)
}

// fuzzedFeatures has one of each kind.
var fuzzedFeatures = []files.Feature{{Name: "a"}, {Name: "b", Imputed: true}, {Name: "c", Categories: []string{"x", "y"}, Unknown: new(-1)}}

// keptOrRefused requires that every row that is accepted has its kept cell, and a NaN only where that is imputed.
func keptOrRefused(t *testing.T, path string) {
	inputs, err := files.OpenInputs[float32](path, 3, files.Options{Features: fuzzedFeatures, Keep: []string{"id"}})
	if err != nil {
		return
	}
	defer inputs.Close()
	for _, err := range inputs.Kept() {
		require.NoError(t, err)
	}
	rows, _ := inputs.Dims()
	b, err := inputs.Slice(0, rows)
	require.NoError(t, err)
	for k, x := range b.Value {
		if math.IsNaN(float64(x)) && b.Index[k] == 1 {
			b.Value[k] = 1
		}
	}
	require.NoError(t, b.Validate())
	require.Contains(t, []int{0, rows}, len(inputs.Labels()))
}

func FuzzNamedColumns(f *testing.F) {
	f.Add("id,c,b,a,label\n#1,x,,2,k\n\"2\",z,NA,0,l\n")
	f.Add("title\n# a;b;c;id\n1,5;2;y;\n")
	f.Add("\"a\" \"b\" \"c\" \"id\"\n\"7\" 1 NA \"x\" 4\n")
	f.Fuzz(func(t *testing.T, text string) { keptOrRefused(t, put(t, "in.csv", text)) })
}

func FuzzExtremeClassification(f *testing.F) {
	f.Add([]byte("3 5 9\n1,8 1:5 4:1\n \n2\n"))
	f.Fuzz(fuzzText)
}
