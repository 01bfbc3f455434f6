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
	// blockSize keeps a block within a core's L2 cache. It also limits a line of triplets.
	blockSize = 256 << 10
	// maxRowLine limits a line that holds a whole row.
	maxRowLine = 64 << 20
	// slack follows a block's text, so that a word can be loaded at any byte of it.
	slack = 40
)

type buffer = [blockSize + slack]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// A block is whole lines, each ending in a line feed.
type block struct {
	text        []byte
	line, lines int     // the number of the first, and their count
	buffer      *buffer // nil if a long line made the text outgrow it
}

// A line is one line of text, without its end.
type line struct {
	text   string
	number int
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
	longest int // the limit on a line
}

func newScanner(r io.Reader) *scanner {
	return &scanner{r: transform.NewReader(r, unicode.BOMOverride(transform.Nop)), line: 1, longest: blockSize}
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
	pooled := s.pending.buffer
	buf, n := pooled[:], 0
	grow := func() { buf, pooled = append(buf[:n:n], make([]byte, 2*(len(buf)-slack)+slack-n)...), nil }
	for len(s.partial) >= len(buf)-slack {
		grow()
	}
	n = copy(buf, s.partial)
	for s.err == nil {
		if n == len(buf)-slack {
			if n >= s.longest || bytes.ContainsAny(buf[:n-1], "\r\n") {
				break
			}
			grow()
		}
		var read int
		read, s.err = s.r.Read(buf[n : len(buf)-slack])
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
		s.err = s.tooLong(s.line)
		return s.err
	}
	s.pending = block{text: buf[:end], line: s.line, lines: lines, buffer: pooled}
	s.line += lines
	return nil
}

func (s *scanner) tooLong(line int) error {
	return matrix.Errorf(line, "the line is longer than the limit of %d KiB", s.longest>>10)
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

// head returns the first lines, and leaves them to be read. They are all that
// there are, if whole is true. From now on a line may be as long as a row's.
func (s *scanner) head() (lines []line, whole bool, _ error) {
	s.longest = maxRowLine
	for data := 0; data < sampleLines; {
		if err := s.fill(); errors.Is(err, io.EOF) {
			return nil, true, nil
		} else if err != nil {
			return nil, false, err
		}
		lines, data = lines[:0], 0
		for text := range bytes.Lines(s.pending.text) {
			if data == sampleLines {
				return lines, false, nil
			}
			lines = append(lines, line{string(bytes.TrimRight(text, "\r\n")), s.pending.line + len(lines)})
			if !isComment(lines[len(lines)-1].text) {
				data++
			}
		}
		const enough = maxTitles + 3
		if s.err != nil || data >= enough || len(s.pending.text) >= maxRowLine/2 {
			break
		}
		// Put the block back, so that the next is twice as long.
		s.partial, s.line = append(bytes.Clone(s.pending.text), s.partial...), s.pending.line
		s.pending = block{buffer: s.pending.buffer}
	}
	return lines, s.err != nil, nil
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

// next hands over the next block, whose buffer, if any, the caller returns to the pool.
func (s *scanner) next() (block, error) {
	if err := s.fill(); err != nil {
		return block{}, err
	}
	b := s.pending
	s.pending = block{}
	return b, nil
}
