package text

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

const (
	// blockSize keeps a block within a core's L2 cache. It also limits a line.
	blockSize = 256 << 10
	// slack follows a block's text, so that a word can be loaded at any byte of it.
	slack = 40
)

type buffer = [blockSize + slack]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// A block is whole lines, each ending in a line feed.
type block struct {
	text        []byte
	line, lines int // the number of the first, and their count
	buffer      *buffer
}

// A scanner cuts text into blocks.
type scanner struct {
	r       io.Reader
	pending block  // lines read but not yet taken
	partial []byte // the start of the line after those
	line    int    // the number of that line
	err     error  // what follows the pending lines
	// unended is the number of the last line, if it has data and no line end.
	unended int
}

func newScanner(r io.Reader) *scanner {
	return &scanner{r: transform.NewReader(r, unicode.BOMOverride(transform.Nop)), line: 1}
}

// fill makes some lines pending, or returns the error that ends the text.
func (s *scanner) fill() error {
	if s.pending.lines > 0 {
		return nil
	}
	if s.err != nil {
		return s.err
	}
	if s.pending.buffer == nil {
		s.pending.buffer = buffers.Get().(*buffer)
	}
	buf := s.pending.buffer
	n := copy(buf[:], s.partial)
	for n < blockSize && s.err == nil {
		var read int
		read, s.err = s.r.Read(buf[n:blockSize])
		n += read
	}
	ended := errors.Is(s.err, io.EOF)
	if s.err != nil && !ended {
		return s.err
	}

	text := buf[:n]
	replaceLoneReturns(text)
	end := bytes.LastIndexByte(text, '\n') + 1
	s.partial = append(s.partial[:0], text[end:]...)
	lines := bytes.Count(text[:end], []byte{'\n'})
	switch {
	case ended && end < n:
		if text[n-1] != '\r' && split(string(s.partial)).count > 0 {
			s.unended = s.line + lines
		}
		buf[n], end, lines = '\n', n+1, lines+1
	case ended && n == 0:
		return io.EOF
	case end == 0:
		s.err = matrix.Errorf(s.line, "the line is longer than the limit of %d KiB", blockSize>>10)
		return s.err
	}
	s.pending = block{text: buf[:end], line: s.line, lines: lines, buffer: buf}
	s.line += lines
	return nil
}

// replaceLoneReturns turns the line ends of classic Mac OS into line feeds. It
// leaves a final carriage return, whose line feed may be in the next block.
func replaceLoneReturns(text []byte) {
	for {
		at := bytes.IndexByte(text, '\r')
		if at < 0 || at == len(text)-1 {
			return
		}
		if text[at+1] != '\n' {
			text[at] = '\n'
		}
		text = text[at+1:]
	}
}

// peek returns the next line and its number, and leaves it to be read.
func (s *scanner) peek() (string, int, error) {
	if err := s.fill(); err != nil {
		return "", s.line, err
	}
	line, _, _ := bytes.Cut(s.pending.text, []byte{'\n'})
	return string(line), s.pending.line, nil
}

// skip drops the line that peek returned.
func (s *scanner) skip(line string) {
	s.pending.text = s.pending.text[len(line)+1:]
	s.pending.line++
	s.pending.lines--
}

// next hands over the next block, whose buffer the caller returns to the pool.
func (s *scanner) next() (block, error) {
	if err := s.fill(); err != nil {
		return block{}, err
	}
	b := s.pending
	s.pending = block{}
	return b, nil
}
