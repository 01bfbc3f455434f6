package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/memory"
)

const (
	// blockSize keeps a block within a core's L2 cache. It also limits a line of triplets.
	blockSize = 256 << 10
	// maxRowLine limits a line that holds a whole row.
	maxRowLine = 64 << 20
	// slack follows a block's text, so that a word can be loaded at any byte of it.
	slack = 40
	// costOfText is about how many bytes it takes to parse and sort one byte of a long line.
	costOfText = 8
)

type buffer = [blockSize + slack]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// A block is whole lines, each ending in a line feed.
type block struct {
	text        []byte
	line, lines int     // the number of the first, and their count
	buffer      *buffer // nil if a long line made the text outgrow it
}

// String returns the text, which is not to be changed afterwards.
func (b block) String() string {
	if b.buffer == nil { // it is never used again, and may be too long to copy
		return unsafe.String(unsafe.SliceData(b.text), len(b.text))
	}
	return string(b.text)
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
	size    int // of the last block, which the next most likely needs too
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
	buf, pooled, err := s.allocate(max(s.size, len(s.partial)+1))
	n := copy(buf, s.partial)
	for s.err = err; s.err == nil; {
		if n == len(buf)-slack {
			if n >= s.longest || bytes.ContainsAny(buf[:n-1], "\r\n") {
				break
			}
			shorter := buf
			if buf, pooled, s.err = s.allocate(2 * n); s.err != nil {
				break
			}
			copy(buf, shorter)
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
	if !ended {
		s.partial = append(s.partial[:0], text[end:]...)
	}
	lines := bytes.Count(text[:end], []byte{'\n'})
	switch {
	case ended && end < n:
		if text[n-1] != '\r' && split(string(text[end:min(n, end+1024)])).count > 0 {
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
	s.size = end / lines * 5 / 4
	return nil
}

// allocate returns memory for at least so many bytes of text, and its slack.
func (s *scanner) allocate(size int) (_ []byte, pooled *buffer, _ error) {
	if size <= blockSize {
		if pooled = s.pending.buffer; pooled == nil {
			pooled = buffers.Get().(*buffer)
		}
		return pooled[:], pooled, nil
	}
	if err := memory.CheckFits(int64(size) * costOfText); err != nil {
		return nil, nil, &matrix.LineError{Line: s.line, Err: fmt.Errorf("the line is too long: %w", err)}
	}
	return make([]byte, size+slack), nil, nil
}

// blocksAtOnce returns how many blocks may be parsed at a time, which is few if their lines are long.
func (s *scanner) blocksAtOnce() int {
	blocks := 16
	for blocks > 2 && memory.TooMuchToCache(int64(blocks*max(s.size, blockSize))) {
		blocks /= 2
	}
	return blocks
}

// warnIfUnended is for formats that programs write, and in which nothing else shows that a number is cut short.
func (s *scanner) warnIfUnended(warn func(error)) {
	if s.unended > 0 {
		warn(matrix.Errorf(s.unended, "the last line has no line end, so the file may be cut short"))
	}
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

// head returns the first lines, and leaves them to be read. From now on a line may be as long as a row's.
func (s *scanner) head() (lines []line, _ error) {
	s.longest = maxRowLine
	for {
		if err := s.fill(); errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		lines = lines[:0]
		unmarked := 0
		for text := range strings.Lines(s.pending.String()) {
			lines = append(lines, line{strings.TrimRight(text, "\r\n"), s.pending.line + len(lines)})
			if !isBlank(text) && !isMarked(text) {
				if unmarked++; unmarked == sampleLines {
					return lines, nil
				}
			}
		}
		// So much text before the last line is a header or a row, unless it is all comments.
		const plenty = 1 << 20
		last := lines[len(lines)-1].text
		if size := len(s.pending.text); s.err != nil || unmarked >= maxTitles+3 || size-len(last) >= plenty && !isProse(last) || size >= maxRowLine/2 {
			return lines, nil
		}
		// Put the block back, so that the next is twice as long.
		s.partial, s.line = slices.Concat(s.pending.text, s.partial), s.pending.line
		s.pending, s.size = block{}, 2*len(s.partial)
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

// next hands over the next block, whose buffer, if any, the caller returns to the pool.
func (s *scanner) next() (block, error) {
	if err := s.fill(); err != nil {
		return block{}, err
	}
	b := s.pending
	s.pending = block{}
	return b, nil
}
