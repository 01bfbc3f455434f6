package libmpi

import (
	"fmt"
	"strings"
)

// Intel MPI often reports success for a message that is too long, with the
// buffer's length as its own: if it arrived before the receive, or the buffer is
// empty. A buffer with room for one more element shows the difference.
var missesTruncation bool

func isIntel() bool { return strings.Contains(loaded.Version, "Intel(R) MPI") }

// cheapToCopy is the longest buffer that always gets that room, at the cost of a copy.
const cheapToCopy = 16 << 10

// MissesTruncation reports whether a receive without gaps may need spare room.
func MissesTruncation() bool { return missesTruncation }

// NeedsPlainReceives reports whether the library may cut a message that is too long, and
// report success, if the buffer has gaps or the request is persistent. MPICH 5.0 does, and 4.0 is known not to.
func NeedsPlainReceives() bool {
	return loaded.Family == MPICHFamily && !isMPICH40()
}

// NeedsSpareRoom reports whether a receive without gaps must be given a longer buffer than the caller's.
func NeedsSpareRoom(comm Handle, bytes, source, tag int) bool {
	return bytes <= cheapToCopy || longerHasArrived(comm, bytes, source, tag)
}

func longerHasArrived(comm Handle, bytes, source, tag int) bool {
	found, err := Probe(comm, source, tag, false, 0)
	return err == nil && found.Done && found.Bytes > bytes
}

// ErrTruncated is the error for a message that has reached the spare room.
func ErrTruncated(bufferBytes int) error {
	return &Error{Class: "MPI_ERR_TRUNCATE", Text: fmt.Sprintf("message truncated: it is longer than the buffer's %d bytes", bufferBytes)}
}
