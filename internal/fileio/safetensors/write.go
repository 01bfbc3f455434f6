package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

// A Writer streams vectors into a file. It reserves room for the header, which
// it fills in last.
type Writer struct {
	w       io.WriterAt
	data    int64 // where the tensors start
	size    int64 // of the tensors so far
	tensors map[string]*Tensor
}

// NewWriter returns a writer for a file whose header takes at most room bytes.
func NewWriter(w io.WriterAt, room int) *Writer {
	const alignment = 64
	data := min(sizeBytes+room+alignment, MaxHeader) / alignment * alignment
	return &Writer{w: w, data: int64(data), tensors: map[string]*Tensor{}}
}

// Vector reserves a tensor of one dimension, and returns a writer that fills it.
// It is aligned for its type, by a tensor of padding if need be, since the
// format allows no gaps.
func (w *Writer) Vector(name, dtype string, length int) io.Writer {
	size := int64(types[dtype].Size)
	if over := w.size % size; over != 0 {
		w.Vector(name+".padding", "U8", int(size-over))
	}
	begin := w.size
	w.size += size * int64(length)
	w.tensors[name] = &Tensor{Dtype: dtype, Shape: []int{length}, Offsets: []int64{begin, w.size}}
	return io.NewOffsetWriter(w.w, w.data+begin)
}

// Finish writes the header, once every vector is full.
func (w *Writer) Finish(metadata map[string]string) error {
	entries := map[string]any{metadataKey: metadata}
	for name, t := range w.tensors {
		entries[name] = t
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	room := int(w.data) - sizeBytes
	if len(header) > room {
		return fmt.Errorf("a safetensors header of %d bytes is over the limit of %d", len(header), room)
	}
	start := append(binary.LittleEndian.AppendUint64(nil, uint64(room)), header...)
	_, err = w.w.WriteAt(append(start, bytes.Repeat([]byte{' '}, room-len(header))...), 0)
	return err
}
