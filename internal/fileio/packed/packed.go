// Package packed is Millrace's own format for networks and inputs: compressed
// lists in a safetensors file, with checksums. docs/formats.md specifies it.
package packed

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/steps"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// Extension is that of a packed file.
const Extension = ".safetensors"

// ErrLayout refuses the options that describe a layout.
var ErrLayout = errors.New("a packed file states its own layout, so Options.Transpose and Options.Order do not apply")

// The keys of the metadata, and their values.
const (
	keyPrefix   = "millrace."
	formatKey   = keyPrefix + "format"
	kindKey     = keyPrefix + "kind"
	contentsKey = keyPrefix + "contents" // JSON: the shapes, and each tensor's checksum
	checksumKey = keyPrefix + "crc32"    // of the contents

	networkKind = "network"
	inputsKind  = "inputs"
)

var nouns = map[string]string{networkKind: "a packed network", inputsKind: "packed inputs"}

// Is reports whether a file is packed. One key is enough, so that a file with
// another damaged is not taken for PyTorch's.
func Is(f *safetensors.File) bool {
	for key := range f.Metadata {
		if strings.HasPrefix(key, keyPrefix) {
			return true
		}
	}
	return false
}

// IsInputs reports whether a file is packed inputs.
func IsInputs(f *safetensors.File) bool { return f.Metadata[kindKey] == inputsKind }

// contents is the JSON under contentsKey.
type contents struct {
	Layers []layerInfo `json:"layers,omitempty"`
	steps.Names
	Rows  int               `json:"rows,omitempty"`
	Width int               `json:"width,omitempty"`
	Exact bool              `json:"exact,omitempty"` // the width was stated, and is not merely the greatest index
	CRC32 map[string]uint32 `json:"crc32"`
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the packed file is damaged: "+format, args...)
}

// A reader checks the tensors of a file against its contents.
type reader struct {
	file    *safetensors.File
	version int
	contents
}

func open(f *safetensors.File, kind string) (*reader, error) {
	meta := f.Metadata
	v, err := strconv.Atoi(meta[formatKey])
	switch {
	case err != nil || v < 1:
		return nil, damaged("%s is %.20q", formatKey, meta[formatKey])
	case v > steps.Newest:
		return nil, fmt.Errorf("the file has packed format version %d, and this Millrace reads up to version %d; use a later one", v, steps.Newest)
	case nouns[meta[kindKey]] == "":
		return nil, damaged("%s is %.20q", kindKey, meta[kindKey])
	case meta[kindKey] != kind:
		return nil, fmt.Errorf("the file holds %s, not %s", nouns[meta[kindKey]], nouns[kind])
	case meta[checksumKey] != checksum(meta[contentsKey]):
		return nil, damaged("%s fails its checksum", contentsKey)
	}
	r := &reader{file: f, version: v}
	if err := json.Unmarshal([]byte(meta[contentsKey]), &r.contents); err != nil {
		return nil, damaged("%s: %w", contentsKey, err)
	}
	return r, nil
}

func checksum(text string) string { return fmt.Sprint(crc32.ChecksumIEEE([]byte(text))) }

// vector returns a tensor of one dimension and one of some types, unverified.
func (r *reader) vector(name string, dtypes ...string) (*safetensors.Tensor, error) {
	t := r.file.Tensors[name]
	if t == nil {
		return nil, damaged("tensor %q is missing", name)
	}
	if len(t.Shape) != 1 || !slices.Contains(dtypes, t.Dtype) {
		return nil, damaged("tensor %q is %.20q of shape %v, not a vector of %s", name, t.Dtype, t.Shape, strings.Join(dtypes, " or "))
	}
	return t, nil
}

// compare checks the CRC that a tensor was found to have.
func (r *reader) compare(t *safetensors.Tensor, sum uint32) error {
	if want, listed := r.CRC32[t.Name]; !listed || sum != want {
		return damaged("tensor %q fails its checksum", t.Name)
	}
	return nil
}

// A writer keeps the checksums of the tensors that it writes.
type writer struct {
	file *safetensors.Writer
	contents
	version int   // the earliest that can hold what has been written
	err     error // the first failure to write
}

// newWriter leaves room in the header for so many tensors, and for more bytes besides.
func newWriter(w io.WriterAt, tensors, more int) *writer {
	const roomPerTensor, roomForMetadata = 200, 512
	return &writer{
		file:     safetensors.NewWriter(w, roomForMetadata+tensors*roomPerTensor+more),
		contents: contents{CRC32: map[string]uint32{}},
		version:  1,
	}
}

// vector reserves a tensor, and returns a function that appends to it.
func (w *writer) vector(name, dtype string, length int) func([]byte) {
	out := w.file.Vector(name, dtype, length)
	w.CRC32[name] = 0
	return func(data []byte) {
		if w.err == nil {
			w.CRC32[name] = crc32.Update(w.CRC32[name], crc32.IEEETable, data)
			_, w.err = out.Write(data)
		}
	}
}

func (w *writer) finish(kind string) error {
	text, err := json.Marshal(w.contents)
	if err := errors.Join(w.err, err); err != nil {
		return err
	}
	return w.file.Finish(map[string]string{
		formatKey: strconv.Itoa(w.version), kindKey: kind, contentsKey: string(text), checksumKey: checksum(string(text)),
	})
}

// Values are stored as F32 if that loses nothing.
const (
	single = "F32"
	double = "F64"
)

func narrowest[T sparse.Float](values []T) string {
	if slices.ContainsFunc(values, func(x T) bool { return T(float32(x)) != x }) {
		return double
	}
	return single
}

func encode[T sparse.Float](values []T, dtype string) []byte {
	if dtype == single {
		return raw.Bytes(convert[float32](values))
	}
	return raw.Bytes(convert[float64](values))
}

// convert returns values itself if it is of the right type.
func convert[To, From sparse.Float](values []From) []To {
	if raw.Size[To]() == raw.Size[From]() {
		return raw.Slice[To](raw.Bytes(values))
	}
	converted := make([]To, len(values))
	for i, x := range values {
		converted[i] = To(x)
	}
	return converted
}

// clone copies a vector out of the file, where it need not be aligned.
func clone[E raw.Number](t *safetensors.Tensor) []E {
	elements := make([]E, t.Shape[0])
	copy(raw.Bytes(elements), t.Data)
	return elements
}
