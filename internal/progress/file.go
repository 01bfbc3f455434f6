package progress

import "github.com/millrace-hpc/millrace/internal/libmpi"

// AccessFile reads or writes a file, and returns the bytes that MPI says it has moved.
func AccessFile(access libmpi.FileAccess, b libmpi.Buffer) (moved int, err error) {
	var sh shield
	if access.Writes {
		err = sh.prepareRead(&b)
	} else {
		err = sh.prepareWrite(&b, true) // at the end of a file, MPI may claim more than it read
	}
	if err == nil {
		moved, err = access.Run(b)
	}
	sh.discard(moved)
	return moved, err
}
