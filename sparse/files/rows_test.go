package files_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// A frame is rows of features, each with an id and a label, either of which a file may leave out.
type frame struct {
	rows        [][]float64
	ids, labels []string
}

var awkward = []string{
	"#12", "# 12", "#", "%7", "% off", "//x", "a,b", "a;b", "a|b", `5" disk`, "it's", "two words", "Total", "id 4", "x:1", "é√", "=A1", "-", "NA", "A1",
}

func pick[E any](random *rand.Rand, from ...E) E { return from[random.IntN(len(from))] }

func randomFrame(random *rand.Rand, rows, width int) frame {
	value := pick(random,
		func() float64 { return float64(random.IntN(4)) },
		func() float64 { return float64(random.IntN(4000)-2000) / 4 },
		func() float64 { return float64(random.IntN(5) / 4) })
	name := func() func() string {
		mark := pick(random, "#", "%", "")
		return pick(random,
			func() string { return pick(random, awkward...) },
			func() string { return mark + strconv.Itoa(random.IntN(99)) },
			func() string { return pick(random, mark, "", "A") + strconv.Itoa(random.IntN(99)) })
	}
	f, id, label := frame{}, name(), name()
	for range rows {
		row := make([]float64, width)
		switch random.IntN(8) {
		case 0: // all zero, which triplets can't show
		case 1: // as pandas names columns
			for j := range row {
				row[j] = float64(j)
			}
		default:
			for j := range row {
				row[j] = value()
			}
		}
		f.rows, f.ids, f.labels = append(f.rows, row), append(f.ids, id()), append(f.labels, label())
	}
	return f
}

// A program is a way of writing tables.
type program struct {
	name, opening, separator, end string
	quotesText                    bool   // even where there is no need
	point                         string // the decimal one
	pointZero                     bool   // whole numbers end in .0
	idNames                       []string
	padding                       int // empty cells after each row, and such rows at the end
}

const noCell = "(no cell)" // as R's header has for the names of its rows

var programs = []program{
	{name: "pandas", separator: ",", end: "\n", point: ".", pointZero: true, idNames: []string{"", "id"}},
	{name: "pandas, integers", separator: ",", end: "\n", point: ".", idNames: []string{"", "Unnamed: 0"}},
	{name: "pandas, tabs", separator: "\t", end: "\n", point: ".", pointZero: true, idNames: []string{"", "index"}},
	{name: "write.csv", separator: ",", end: "\n", quotesText: true, point: ".", idNames: []string{""}},
	{name: "write.table", separator: " ", end: "\n", quotesText: true, point: ".", idNames: []string{noCell}},
	{name: "Excel", opening: "\ufeff", separator: ",", end: "\r\n", point: ".", idNames: []string{"ID", "#"}, padding: 2},
	{name: "Excel in Europe", opening: "sep=;\r\n", separator: ";", end: "\r\n", point: ",", idNames: []string{"Id"}, padding: 1},
}

func (p program) text(cell string) string {
	if p.quotesText || strings.ContainsAny(cell, p.separator+`"`) {
		return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return cell
}

func (p program) number(x float64) string {
	cell := strconv.FormatFloat(x, 'f', -1, 64)
	if p.pointZero && !strings.Contains(cell, ".") {
		cell += ".0"
	}
	return strings.Replace(cell, ".", p.point, 1)
}

// A style is what the tables of one data set have in common.
type style struct {
	program
	header, numbered, ids bool
	idName                string
	labelAt               int // among the features, or -1
}

func (s style) table(f frame) string {
	var table strings.Builder
	table.WriteString(s.opening)
	write := func(id, label string, cells []string) {
		if s.labelAt >= 0 {
			cells = slices.Insert(cells, s.labelAt, s.text(label))
		}
		if s.ids && id != noCell {
			cells = slices.Insert(cells, 0, s.text(id))
		}
		table.WriteString(strings.Join(cells, s.separator) + strings.Repeat(s.separator, s.padding) + s.end)
	}
	if s.header {
		var names []string
		for j := range f.rows[0] {
			if names = append(names, s.text(fmt.Sprint("feature ", j))); s.numbered {
				names[j] = s.text(strconv.Itoa(j))
			}
		}
		write(s.idName, "label", names)
	}
	for i, row := range f.rows {
		var cells []string
		for _, x := range row {
			cells = append(cells, s.number(x))
		}
		write(f.ids[i], f.labels[i], cells)
	}
	return table.String()
}

// settle returns the options that say all about such tables.
func (s style) settle(o files.Options) files.Options {
	o.Header, o.SkipColumns = new(s.header), []string{"none"}
	first := 1
	if s.ids {
		if first = 2; !s.header || !s.numbered {
			o.SkipColumns = []string{"1"}
		} else if !slices.Contains([]string{"", "#", noCell}, s.idName) {
			o.SkipColumns = []string{s.idName}
		}
	}
	if s.labelAt >= 0 {
		if o.LabelColumn = "label"; !s.header {
			o.LabelColumn = strconv.Itoa(first + s.labelAt)
		}
	}
	return o
}

func svmlight(f frame, base int) string {
	var text strings.Builder
	for _, row := range f.rows {
		text.WriteString("1 qid:1")
		for j, x := range row {
			if x != 0 {
				fmt.Fprintf(&text, " %d:%v", j+base, x)
			}
		}
		text.WriteString("\n")
	}
	return text.String()
}

func triplets(f frame) string {
	var text strings.Builder
	for i, row := range f.rows {
		for j, x := range row {
			if x != 0 {
				fmt.Fprintf(&text, "%d\t%d\t%v\n", i+1, j+1, x)
			}
		}
	}
	return text.String()
}

// A dataSet is a frame in a folder of shards.
type dataSet struct {
	frame
	folder, contents string
	settled          files.Options // which leave nothing to find out
	labelled         bool
	// lossy says that a shard ends in rows that its format can't show, so that no option could settle it.
	lossy bool
}

func randomDataSet(t *testing.T, random *rand.Rand, folder string) dataSet {
	width, shards := pick(random, 1, 2, 3, 3, 4, 9), pick(random, 1, 1, 2, 3)
	d := dataSet{frame: randomFrame(random, shards*pick(random, 2, 3, 7, 70), width), folder: folder}
	s := style{program: pick(random, programs...), header: random.IntN(4) > 0, numbered: random.IntN(3) == 0, ids: random.IntN(3) > 0}
	s.idName, s.labelAt = pick(random, s.idNames...), pick(random, -1, 0, width/2, width)
	kind, base := pick(random, "table", "table", "table", "table", "svmlight", "triplets", "written"), random.IntN(2)
	switch d.settled.Rows = len(d.rows); kind {
	case "table":
		d.settled, d.labelled = s.settle(d.settled), s.labelAt >= 0
	case "svmlight":
		d.settled.ZeroBased, d.settled.OneBased, d.settled.Format = base == 0, base == 1, files.SVMLight
	case "triplets":
		d.settled.Format = files.Triplets
	}

	require.NoError(t, os.Mkdir(folder, 0o700))
	for k, each := 0, len(d.rows)/shards; k < shards; k++ {
		part := frame{d.rows[k*each:][:each], d.ids[k*each:][:each], d.labels[k*each:][:each]}
		path, text := filepath.Join(folder, fmt.Sprintf("part-%04d", k+base)), ""
		switch kind {
		case "written":
			path += pick(random, ".tsv", ".csv.gz", ".mtx", ".npy", ".safetensors")
			require.NoError(t, files.WriteInputs(t.Context(), path, sparse.BatchOf[float64](mat.NewDense(each, width, slices.Concat(part.rows...)))))
			d.contents += path + "\n"
			continue
		case "table":
			text = s.table(part)
			if k == shards-1 {
				text += strings.Repeat(strings.Repeat(s.separator, width)+s.end, s.padding)
			}
		case "svmlight":
			text = svmlight(part, base)
		case "triplets":
			text = triplets(part)
			// One file can't show its last rows either, but then no row has moved.
			d.lossy = d.lossy || !slices.ContainsFunc(part.rows[each-1], func(x float64) bool { return x != 0 })
		}
		require.NoError(t, os.WriteFile(path+".txt", []byte(text), 0o600))
		d.contents += text + "----\n"
	}
	return d
}

// Whatever is read without options is right, and what is refused is read once the options say all.
func TestEachRowKeepsItsNumber(t *testing.T) {
	const cases = 500
	parent, refusals := t.TempDir(), 0
	for seed := range uint64(cases) {
		d := randomDataSet(t, rand.New(rand.NewPCG(seed, 23)), filepath.Join(parent, fmt.Sprint(seed)))
		for i, options := range []files.Options{{}, d.settled} {
			about := fmt.Sprintf("seed %d, %d wide, settled %t:\n%.700q", seed, len(d.rows[0]), i == 1, d.contents)
			inputs, err := files.OpenInputs[float64](d.folder, len(d.rows[0]), options)
			if err != nil && (i == 0 || d.lossy) {
				refusals++
				continue
			} else if !assert.NoError(t, err, about) {
				continue
			}
			got, want := dense(t, inputs), d.rows
			for d.lossy && len(want) > len(got) && !slices.ContainsFunc(want[len(want)-1], func(x float64) bool { return x != 0 }) {
				want = want[:len(want)-1]
			}
			assert.True(t, slices.EqualFunc(want, got, slices.Equal), about)
			if labels := inputs.Labels(); d.labelled && (labels != nil || i == 1) {
				assert.True(t, slices.Equal(d.labels, labels), about)
			}
			require.NoError(t, inputs.Close())
		}
	}
	require.Less(t, refusals, cases/2, "most files need no option")
}
