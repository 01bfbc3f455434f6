package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/millrace-hpc/millrace/mpi"
)

// header begins a .npy file of the square: a mark, the version 1.0, the length 118, and that much text.
var header = fmt.Sprintf("\x93NUMPY\x01\x00\x76\x00%-117s\n",
	fmt.Sprintf("{'descr': '<f8', 'fortran_order': False, 'shape': (%d, %d), }", points, points))

// interior picks the tile's own points, without the halo.
func (t *tile) interior() mpi.View { return t.box(t.size, []int{1, 1}) }

// viewOwnPart has this rank see only its tile of the square in a file.
func (t *tile) viewOwnPart(f *mpi.File) error {
	return mpi.SetFileView[float64](f, int64(len(header)), mpi.Subarray([]int{points, points}, t.size, t.first))
}

// store writes the square beside a file, and puts it in that file's place once it is whole.
func (t *tile) store(name string) error {
	f, err := mpi.OpenFile(t.grid.Comm, name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, nil)
	if err != nil {
		return err
	}
	if t.grid.Rank() == 0 {
		if err := mpi.WriteAt(f, []byte(header), 0); err != nil {
			return err
		}
	}
	if err := t.viewOwnPart(f); err != nil {
		return err
	}
	if err := mpi.WriteAtAllView(f, t.values, t.interior(), 0); err != nil {
		return err
	}
	// Under Main, these return nil only once every rank's part is on the disk.
	if err := errors.Join(f.Sync(), f.Close()); err != nil || t.grid.Rank() > 0 {
		return err
	}
	return os.Rename(name+".new", name)
}

// load reads this rank's tile from a file, if that exists.
func (t *tile) load(name string) error {
	f, err := mpi.OpenFile(t.grid.Comm, name, os.O_RDONLY, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	start := make([]byte, len(header))
	if _, err := mpi.ReadAt(f, start, 0); err != nil || string(start) != header {
		return errors.Join(fmt.Errorf("%s does not hold a square of %d float64 a side", name, points), err)
	}
	if err := t.viewOwnPart(f); err != nil {
		return err
	}
	if _, err := mpi.ReadAtAllView(f, t.values, t.interior(), 0); err != nil {
		return fmt.Errorf("reading the square from %s: %w", name, err)
	}
	return f.Close()
}
