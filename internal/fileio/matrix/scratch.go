package matrix

import (
	"os"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
)

// A Scratch is where one [Spill] after another keeps its lists. It makes no file
// until one is needed.
type Scratch struct {
	// Folder is empty for the temporary folder.
	Folder string
	// Keep is how many entries and lists may stay in memory, which is quicker, before a file is used.
	Keep int

	lists *scratchFile
	held  int // entries and lists that were few enough to stay in memory
}

// Close deletes the file. Reading lists from it then fails.
func (s *Scratch) Close() { s.lists.close() }

// A scratchFile has no name, and so vanishes however the process ends.
type scratchFile struct {
	file *os.File
	size int64
	// folder is as in [Scratch], for messages.
	folder string
}

func (s *Scratch) create() (*scratchFile, error) {
	file, err := atomicfile.Scratch(s.Folder)
	if err != nil {
		return nil, err
	}
	return &scratchFile{file: file, folder: s.Folder}, nil
}

func (f *scratchFile) close() {
	if f != nil {
		f.file.Close()
	}
}

// reserve returns the offset of so many new bytes.
func (f *scratchFile) reserve(bytes int64) (offset int64) {
	f.size += bytes
	return f.size - bytes
}

// An array is a place in a scratch file for elements that hold no pointer.
type array[E any] struct {
	*scratchFile
	offset int64
}

func newArray[E any](f *scratchFile, length int) array[E] {
	return array[E]{f, f.reserve(int64(length) * sizeOf[E]())}
}

func (a array[E]) write(at int64, elements []E) error {
	_, err := a.file.WriteAt(bytesOf(elements), a.offset+at*sizeOf[E]())
	return atomicfile.ScratchError(a.folder, err)
}

func (a array[E]) read(at int64, elements []E) error {
	_, err := a.file.ReadAt(bytesOf(elements), a.offset+at*sizeOf[E]())
	return atomicfile.ScratchError(a.folder, err)
}

func sizeOf[E any]() int64 { return int64(unsafe.Sizeof(*new(E))) }

func bytesOf[E any](elements []E) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), int64(len(elements))*sizeOf[E]())
}
