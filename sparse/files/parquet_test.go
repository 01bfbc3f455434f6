package files_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse/files"
)

type record struct {
	C     string   `parquet:"c,dict"`
	ID    string   `parquet:"id,zstd"`
	B     *float64 `parquet:"b,snappy"`
	Tags  []int32  `parquet:"tags"`
	A     int64    `parquet:"a,delta"`
	Label float32  `parquet:"label"`
}

// records returns a file of so many rows, in small pages and row groups, and how [shown] gives it for [fuzzedFeatures].
func records(t testing.TB, count int) (file []byte, want string) {
	var buffer bytes.Buffer
	var rows, labels []string
	w := parquet.NewGenericWriter[record](&buffer, parquet.PageBufferSize(300), parquet.MaxRowsPerRowGroup(700))
	for i := range count {
		r, b := record{C: []string{"z", "x", "y"}[i%3], ID: fmt.Sprint("row", i), Tags: make([]int32, i%3), A: int64(i), Label: float32(i % 4)}, "NaN"
		if i%5 > 0 {
			r.B, b = new(float64(i)/2), fmt.Sprint(float64(i)/2)
		}
		_, err := w.Write([]record{r})
		require.NoError(t, err)
		rows, labels = append(rows, fmt.Sprintf("%d %s %d [row%[1]d]", i, b, i%3-1)), append(labels, fmt.Sprint(i%4))
	}
	require.NoError(t, w.Close())
	return buffer.Bytes(), strings.TrimSpace(strings.Join(rows, "|") + " " + strings.Join(labels, " "))
}

func TestParquetIsATable(t *testing.T) {
	options := files.Options{Features: fuzzedFeatures, Keep: []string{"id"}}
	for _, count := range []int{0, 1, 2000} {
		file, want := records(t, count)
		for _, path := range []string{put(t, "in.parquet", file), put(t, "in.gz", gzipped(t, file))} {
			got, err := shown(t, options, 3, path)
			require.NoError(t, err)
			require.Equal(t, want, got)
			assert.True(t, dataset.MayHaveLabels([]string{path}, 3, &matrix.Options{Features: fuzzedFeatures}))
		}
	}

	file, _ := records(t, 10)
	path := put(t, "in.parquet", file)
	for want, options := range map[string]files.Options{
		`row 1, column 3, "b": the value is missing`:          named("a", "b"),
		`row 1, column 1, "c": the value "z" is not a number`: named("a", "c"),
		`column 4, "tags": it holds lists`:                    named("a", "tags"),
		`no column "d"`:                                       named("a", "d"),
		"5 columns of values, but the network takes 2":        {},
		"more than 3 rows":                                    {Columns: []string{"a", "label"}, Rows: 3},
	} {
		_, err := shown(t, options, 2, path)
		assert.ErrorContains(t, err, want)
	}
	_, err := shown(t, options, 3, put(t, "in.parquet", file[:len(file)-1]))
	assert.ErrorContains(t, err, "damaged or cut short")
}

// testdata/write_parquet.py wrote the files.
func TestParquetAsPandasWritesIt(t *testing.T) {
	numbers := []string{"bool", "int8", "uint32", "uint64", "half", "float", "decimal", "digits"}
	got, err := shown(t, named(numbers...), 0, "testdata/types.parquet")
	require.NoError(t, err)
	assert.Equal(t, "1 -8 4e+09 1.8446744073709552e+19 1.5 0.10000000149011612 -12.5 7", got)

	got, err = shown(t, files.Options{Columns: []string{"int8"}, Keep: append(numbers, "date", "time", "local", "utc", "uuid", "null")}, 0, "testdata/types.parquet")
	require.NoError(t, err)
	assert.Equal(t, "-8 [True/-8/4000000000/18446744073709551615/1.5/0.1/-12.50/007/1969-12-31/01:02:03/2024-03-01 12:00:00.25/"+
		"2024-03-01 12:00:00+00:00/00000000-0000-0000-0000-0000000000ff/]", got)

	got, err = shown(t, files.Options{}, 2, "testdata/indexed.parquet")
	require.NoError(t, err)
	assert.Equal(t, "1 2.5|0 4 cat dog", got)
}

func FuzzParquet(f *testing.F) {
	file, _ := records(f, 6)
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) { keptOrRefused(t, put(t, "in.parquet", file)) })
}
