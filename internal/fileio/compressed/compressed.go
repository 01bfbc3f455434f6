// Package compressed reads and writes streams that may be gzip or zstd, and reads bzip2.
package compressed

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A stream may expand to freeBytes plus maxRatio times its compressed size.
// Numeric text expands about 5 times, and a dense array that is 99% zeros
// about 60 times.
const (
	freeBytes = 256 << 20
	maxRatio  = 500
)

const (
	bufferSize    = 64 << 10
	maxZstdWindow = 128 << 20 // as the zstd command allows by default
)

// ErrTooLarge reports a stream that expands beyond the limit.
var ErrTooLarge = fmt.Errorf("expands to more than %d MiB plus %d times its compressed size; if that is right, decompress it first",
	freeBytes>>20, maxRatio)

// Plausible reports whether size bytes may come of so many compressed ones.
func Plausible(size, compressed uint64) bool {
	return size <= freeBytes || (size-freeBytes)/maxRatio <= compressed
}

// A Reader yields the plain bytes of a stream.
type Reader struct {
	*bufio.Reader
	// Compressed is false if the bytes are those of the underlying stream.
	Compressed bool
}

// NewReader decompresses r if it begins as gzip, bzip2 or zstd does.
func NewReader(r io.Reader) (*Reader, error) {
	in := &counter{Reader: r}
	buffered := bufio.NewReaderSize(in, bufferSize)
	magic, err := buffered.Peek(10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}

	err = nil
	plain := &expansion{in: in}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain.format = "gzip"
		plain.decoder, err = gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")), isZstdSkippable(magic):
		plain.format = "zstd"
		// A decoder with no concurrency starts no goroutine, and so need not be closed.
		plain.decoder, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	case isBzip2(magic):
		plain.format = "bzip2"
		plain.decoder = bzip2.NewReader(buffered)
	default:
		return &Reader{Reader: buffered}, nil
	}
	if err != nil {
		return nil, plain.damaged(err)
	}
	return &Reader{Reader: bufio.NewReaderSize(plain, bufferSize), Compressed: true}, nil
}

// isZstdSkippable recognises the frame with which pzstd opens its files.
func isZstdSkippable(magic []byte) bool {
	return len(magic) >= 4 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18"
}

// isBzip2 also looks at what opens the first block or ends the stream, since "BZh" could be text.
func isBzip2(magic []byte) bool {
	return len(magic) == 10 && string(magic[:3]) == "BZh" && (string(magic[4:]) == "1AY&SY" || string(magic[4:]) == "\x17\x72\x45\x38\x50\x90")
}

type counter struct {
	io.Reader
	n uint64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += uint64(n)
	return n, err
}

// An expansion holds a decoder to the limit, and names the format in its errors.
type expansion struct {
	format  string
	decoder io.Reader
	in      *counter
	out     uint64
	err     error // kept, because a Peek consumes the error that it meets
}

func (e *expansion) Read(p []byte) (int, error) {
	if e.err != nil {
		return 0, e.err
	}
	n, err := e.decoder.Read(p)
	e.out += uint64(n)
	switch {
	case !Plausible(e.out, e.in.n):
		e.err = ErrTooLarge
	case errors.Is(err, io.EOF):
		e.err = io.EOF
	case err != nil:
		e.err = e.damaged(err)
	}
	return n, e.err
}

// damaged does not wrap err, so that no caller takes it for a plain end of file.
func (e *expansion) damaged(err error) error {
	return fmt.Errorf("the %s data is damaged or cut short: %s", e.format, err.Error())
}

// Ext returns the extension of path, in lower case, that precedes any .gz, .bz2 or .zst.
func Ext(path string) string { return strings.ToLower(filepath.Ext(Trim(path))) }

// Trim returns path without a final .gz, .bz2 or .zst.
func Trim(path string) string {
	ext := filepath.Ext(path)
	if strings.EqualFold(ext, ".gz") || strings.EqualFold(ext, ".bz2") || strings.EqualFold(ext, ".zst") {
		return strings.TrimSuffix(path, ext)
	}
	return path
}

// NewWriter compresses into w as the extension of path asks, if it does.
// Close ends the stream and leaves w open.
func NewWriter(w io.Writer, path string) (io.WriteCloser, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gz", ".tgz":
		return gzip.NewWriter(w), nil
	case ".zst":
		return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
	}
	return plainWriter{w}, nil
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }
