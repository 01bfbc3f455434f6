package matrix

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
)

// keptInMemory is how many bytes of kept cells are gathered before they go to a scratch file.
const keptInMemory = 1 << 20

// Kept holds the cells that are copied from a table to its results, row after row, in bounded memory.
type Kept struct {
	// Names has one for each cell of a row.
	Names []string
	// Folder is as in [Scratch].
	Folder string

	// The cells are the first size bytes of the file, and then the tail.
	file *os.File
	size int64
	tail []byte
}

// AppendCell adds a cell to those that are to be given to [Kept.Add].
func AppendCell(cells []byte, cell string) []byte {
	return append(binary.AppendUvarint(cells, uint64(len(cell))), cell...)
}

// Add takes the cells of further rows.
func (k *Kept) Add(cells []byte) (err error) {
	if k.tail = append(k.tail, cells...); len(k.tail) < keptInMemory {
		return nil
	}
	if k.file == nil {
		if k.file, err = atomicfile.Scratch(k.Folder); err != nil {
			return err
		}
	}
	_, err = k.file.Write(k.tail)
	k.size, k.tail = k.size+int64(len(k.tail)), k.tail[:0]
	return atomicfile.ScratchError(k.Folder, err)
}

// Rows returns a function that fills in one row after another, from the first, and then gives [io.EOF].
func (k *Kept) Rows() (next func(row []string) error) {
	var stored io.Reader = bytes.NewReader(k.tail)
	if k.file != nil {
		stored = io.MultiReader(io.NewSectionReader(k.file, 0, k.size), stored)
	}
	r := bufio.NewReaderSize(stored, 64<<10)
	var cell []byte
	return func(row []string) error {
		for j := range row {
			length, err := binary.ReadUvarint(r)
			if err == nil {
				cell = append(cell[:0], make([]byte, length)...)
				_, err = io.ReadFull(r, cell)
			}
			if err != nil {
				return err
			}
			row[j] = string(cell)
		}
		return nil
	}
}

// Close deletes the file.
func (k *Kept) Close() {
	if k.file != nil {
		k.file.Close()
	}
}
