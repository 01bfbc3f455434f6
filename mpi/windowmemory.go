package mpi

import (
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sharedFolder is where both MPIs keep the files behind windows.
const sharedFolder = "/dev/shm"

// sharedRoom returns the bytes that are free there.
func sharedRoom() int {
	var disk unix.Statfs_t
	if unix.Statfs(sharedFolder, &disk) != nil {
		return math.MaxInt
	}
	return int(disk.Bavail) * int(disk.Frsize)
}

// checkSharedRoom comes before MPI is asked, to which a shortage is a hang or a SIGBUS.
func checkSharedRoom(call string, need, room int) error {
	if need > room-room/20 {
		return refuse(call, ErrNoMem, "the window needs %d bytes, but %s has %d free", need, sharedFolder, room)
	}
	return nil
}

// mappings are the pages through which a program sees a window.
type mappings [][]byte

// add maps a segment a second time, at addresses that outlive the window. MPI's
// own are free for any thread to take from the moment that it unmaps them.
func (m *mappings) add(segment []byte) unsafe.Pointer {
	start := unsafe.Pointer(&segment[0])
	before := int(uintptr(start) % uintptr(os.Getpagesize()))
	size := before + len(segment)
	pages, err := unix.MremapPtr(unsafe.Add(start, -before), 0, nil, uintptr(size), unix.MREMAP_MAYMOVE)
	if err != nil {
		return start // not a shared mapping, as under XPMEM
	}
	*m = append(*m, unsafe.Slice((*byte)(pages), size))
	return unsafe.Add(pages, before)
}

// revoke replaces the mappings by inaccessible pages, so that a stale slice
// faults, and does not write over whatever would be mapped there next.
func (m *mappings) revoke() error {
	for _, pages := range *m {
		_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&pages[0]), uintptr(len(pages)), unix.PROT_NONE,
			unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE|unix.MAP_FIXED)
		if err != nil {
			return refuse("Free", ErrNoMem, "cannot unmap the window: %v", err)
		}
	}
	return nil
}
