// Package numpy reads NumPy's .npy files, in the format of numpy.lib.format, SciPy's
// sparse .npz files, and idx arrays.
package numpy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/number"
)

const (
	maxHeader = 64 << 10
	// maxLength keeps the size of an array in bytes from overflowing.
	maxLength = math.MaxInt / 16
	// blockLength is how many elements are decoded at a time.
	blockLength = 1 << 14
)

// An array is an .npy stream whose header has been read.
type array struct {
	r       io.Reader
	descr   string
	element number.Type
	fortran bool
	shape   []int
	rowAxes int // how many leading axes count the rows of a matrix

	length, read int // elements in all, and so far
	bytes        []byte
	values       []float64
}

// The header is a Python dict, whose keys may come in any order.
var (
	descrEntry   = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([A-Za-z])(\d{0,9})([^'"]*)['"]`)
	fortranEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

func openArray(r io.Reader) (*array, error) {
	header, err := readHeader(r)
	if err != nil {
		return nil, err
	}
	descr, fortran, shape := descrEntry.FindStringSubmatch(header), fortranEntry.FindStringSubmatch(header), shapeEntry.FindStringSubmatch(header)
	if descr == nil || fortran == nil || shape == nil {
		return nil, fmt.Errorf("the header %.100q does not describe an array of plain numbers", strings.TrimSpace(header))
	}

	a := &array{r: r, descr: strings.Join(descr[1:], ""), fortran: fortran[1] == "True", length: 1}
	if size, err := strconv.Atoi(descr[3]); err == nil && descr[4] == "" && descr[2] != string(number.Brain) {
		a.element = number.Type{Kind: number.Kind(descr[2][0]), Size: size, BigEndian: descr[1] == ">"}
	}
	for field := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		side, err := strconv.ParseUint(strings.TrimSuffix(field, "L"), 10, 63) // Python 2 wrote 5L
		if err != nil || !a.addSide(int(side)) {
			return nil, fmt.Errorf("the shape %.100q is damaged or far beyond the limits", shape[1])
		}
	}
	return a, nil
}

// addSide adds a dimension to the shape, unless the array would then be too long.
func (a *array) addSide(side int) (ok bool) {
	if side > 0 && a.length > maxLength/side {
		return false
	}
	a.shape, a.length = append(a.shape, side), a.length*side
	return true
}

func readHeader(r io.Reader) (string, error) {
	var start [len(npy.Magic) + 2]byte
	if err := readFull(r, start[:], "its header"); err != nil {
		return "", err
	}
	var size [4]byte
	sizeBytes := size[:]
	switch version := start[len(npy.Magic)]; {
	case string(start[:len(npy.Magic)]) != npy.Magic:
		return "", errors.New("not an .npy array")
	case version == 1:
		sizeBytes = size[:2]
	case version != 2 && version != 3:
		return "", fmt.Errorf("cannot read .npy version %d, only 1 to 3", version)
	}
	if err := readFull(r, sizeBytes, "its header"); err != nil {
		return "", err
	}
	n := binary.LittleEndian.Uint32(size[:])
	if n > maxHeader {
		return "", fmt.Errorf("a header of %d bytes is over the limit of %d", n, maxHeader)
	}
	header := make([]byte, n)
	err := readFull(r, header, "its header")
	return string(header), err
}

func readFull(r io.Reader, dst []byte, within string) error {
	_, err := io.ReadFull(r, dst)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut short within %s", within)
	}
	return err
}

// openNumbers is openArray for an array that must hold numbers.
func openNumbers(r io.Reader) (*array, error) {
	a, err := openArray(r)
	if err == nil && !a.element.Known() {
		return nil, fmt.Errorf("cannot read elements of type %.40q, only booleans, integers and floats of up to 64 bits", a.descr)
	}
	return a, err
}

// next returns the next block of elements, which lasts until the next call. At
// the end of the array it is empty, and the stream has been found to end too.
func (a *array) next() ([]float64, error) {
	n := min(a.length-a.read, blockLength)
	if n == 0 {
		// Reading to the end also makes a decompressor verify its checksum.
		extra, err := io.Copy(io.Discard, io.LimitReader(a.r, 1))
		if extra > 0 {
			err = fmt.Errorf("data follows the %d elements that its header promises", a.length)
		}
		return nil, err
	}
	if a.values == nil {
		a.bytes, a.values = make([]byte, n*a.element.Size), make([]float64, n)
	}
	if err := readFull(a.r, a.bytes[:n*a.element.Size], fmt.Sprintf("the %d elements that its header promises", a.length)); err != nil {
		return nil, err
	}
	a.element.Decode(a.values[:n], a.bytes)
	a.read += n
	return a.values[:n], nil
}
