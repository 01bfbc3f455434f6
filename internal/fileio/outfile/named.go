package outfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// CreateNamedPredictions is [CreatePredictions] for a table with a header, in which a row is
// known by its kept cells, and a class by its name if there are any names.
func CreateNamedPredictions[T sparse.Float](path string, top int, kept *matrix.Kept, classes []string) (*Writer[T], error) {
	if len(kept.Names) == 0 {
		return nil, fmt.Errorf("cannot write %s: the inputs were opened with no columns in Options.Keep", quote.Name(path))
	}
	return createPredictions(path, top, func(file *File, separator byte) predictionLines[T] {
		lines := &namedLines[T]{path: path, table: csv.NewWriter(file), nextRow: kept.Rows(), classes: classes, row: -1}
		lines.table.Comma, lines.record = rune(separator), header(kept.Names)
		_ = lines.table.Write(lines.record) // the file keeps its first error
		lines.table.Flush()
		return lines
	})
}

// header gives the class and the score names that no kept column has.
func header(kept []string) (names []string) {
	for _, name := range kept {
		names = append(names, asText(name))
	}
	for _, name := range []string{"class", "score"} {
		for slices.Contains(names, name) {
			name = "predicted_" + name
		}
		names = append(names, name)
	}
	return names
}

type namedLines[T sparse.Float] struct {
	path    string
	table   *csv.Writer
	nextRow func([]string) error
	classes []string

	row    int      // whose cells are in the record
	record []string // the kept cells, the class and the score
	score  []byte
}

func (l *namedLines[T]) add(row, class int, score T) error {
	cells := l.record[:len(l.record)-2]
	if row != l.row {
		if err := l.nextRow(cells); errors.Is(err, io.EOF) {
			return fmt.Errorf("cannot write %s: the inputs have only %d rows", quote.Name(l.path), row)
		} else if err != nil {
			return fmt.Errorf("cannot write %s: reading the kept columns: %w", quote.Name(l.path), err)
		}
		for j, cell := range cells {
			cells[j] = asText(cell)
		}
		l.row = row
	}
	var name string
	switch {
	case len(l.classes) == 0:
		name = strconv.Itoa(class)
	case class < len(l.classes):
		name = asText(l.classes[class])
	default:
		return fmt.Errorf("cannot write %s: class %d has no name among the %d", quote.Name(l.path), class, len(l.classes))
	}
	l.score = text.AppendValue(l.score[:0], score)
	return l.table.Write(append(cells, name, string(l.score)))
}

func (l *namedLines[T]) flush() error {
	l.table.Flush()
	return l.table.Error()
}

var signedNumber = regexp.MustCompile(`^[-+][\d.,]*(\d[eE][-+]?\d+)?$`)

// asText puts an apostrophe before a cell that a spreadsheet would take for a formula.
func asText(cell string) string {
	trimmed := strings.TrimSpace(cell)
	if trimmed == "" || strings.IndexByte("=+-@", trimmed[0]) < 0 || signedNumber.MatchString(trimmed) {
		return cell
	}
	return "'" + cell
}
