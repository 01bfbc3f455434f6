package files

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
)

// ReadCategories returns the 0-based rows that a truth file lists, ascending.
// The file has 1-based rows, one a line, or is a Matrix Market vector whose
// non-zero entries are the rows.
func ReadCategories(path string) ([]int, error) { return infile.Read(path, readCategories) }

func readCategories(s *infile.Source) ([]int, error) {
	read := text.ReadRows[float64]
	if s.Format == infile.Market {
		read = text.ReadMarket
	} else if s.Format != infile.Text {
		return nil, errors.New("categories must be text, with one row a line, or Matrix Market")
	}

	lineOf := map[int]int{}
	rows := []int{}
	err := read(context.Background(), s, &matrix.Request[float64]{
		Rows: matrix.Bound{Size: matrix.MaxSide, Reason: "rows count from 1"},
		Warn: func(error) {}, // a truth file that was misread shows as a difference
		Shape: func(rows, cols int) error {
			if rows != 1 && cols != 1 {
				return fmt.Errorf("categories must be a vector, not %d × %d", rows, cols)
			}
			return nil
		},
		Add: func(c *matrix.Chunk[float64]) error {
			for k, value := range c.Value {
				row := int(c.Row[k] + c.Col[k]) // one of them is 0
				if line, seen := lineOf[row]; seen {
					return matrix.Errorf(c.Line(k), "row %d is repeated from line %d", row+1, line)
				}
				if lineOf[row] = c.Line(k); value != 0 {
					rows = append(rows, row)
				}
			}
			return nil
		},
	})
	slices.Sort(rows)
	return rows, err
}
