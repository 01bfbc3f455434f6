package outfile

import (
	"fmt"

	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// predictionLines are one way to write predictions. They are given each row in turn, counted from 0.
type predictionLines[T sparse.Float] interface {
	add(row, class int, score T) error
	// flush passes all lines on to the file.
	flush() error
}

// CreatePredictions starts a file with a line for each of the top classes of each row.
func CreatePredictions[T sparse.Float](path string, top int) (*Writer[T], error) {
	return createPredictions(path, top, func(file *File, separator byte) predictionLines[T] {
		return &numberedLines[T]{file, text.Encoder[T]{Separator: separator}}
	})
}

type numberedLines[T sparse.Float] struct {
	file    *File
	encoder text.Encoder[T]
}

func (l *numberedLines[T]) add(row, class int, score T) error {
	_, err := l.file.Write(l.encoder.Append(l.file.AvailableBuffer(), row+1, class, score))
	return err
}

func (*numberedLines[T]) flush() error { return nil }

func createPredictions[T sparse.Float](path string, top int, begin func(file *File, separator byte) predictionLines[T]) (*Writer[T], error) {
	if top < 1 {
		return nil, fmt.Errorf("cannot write %s: a top of %d is not positive", quote.Name(path), top)
	}
	file, err := createTable(path)
	if err != nil {
		return nil, err
	}
	separator, _ := separatorFor(path)
	lines := begin(file, separator)
	w := &Writer[T]{path: path, file: file, rows: -1}
	w.write = func(out *sparse.Output[T]) error {
		best := out.Best
		if best.Top < min(top, out.Width) {
			if err := requireValues(path, out); err != nil {
				return err
			}
			best = topk.Find(out.Values, out.Width, top)
		}
		live := out.Live
		for row := out.First; row < out.First+out.Rows; row++ {
			isLive := len(live) > 0 && live[0] == row
			for k := range min(top, out.Width) {
				class, score := k, T(0) // the classes of a row of zeros tie
				if isLive {
					class, score = int(best.Classes[k]), best.Scores[k]
				}
				if err := lines.add(row, class, score); err != nil {
					return err
				}
			}
			if isLive {
				live, best.Classes, best.Scores = live[1:], best.Classes[best.Top:], best.Scores[best.Top:]
			}
		}
		return lines.flush()
	}
	return w.claim("the predictions")
}
