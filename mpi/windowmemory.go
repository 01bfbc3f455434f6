package mpi

import (
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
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

// An addressRange is the addresses from start up to end.
type addressRange struct{ start, end uint64 }

// sharedRanges returns this process's shared mappings. Without /proc it knows of none.
func sharedRanges() (ranges []addressRange) {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) { // such as "7f00-7f80 rw-s 0 ..."
		addresses, rest, _ := strings.Cut(line, " ")
		from, to, _ := strings.Cut(addresses, "-")
		start, startErr := strconv.ParseUint(from, 16, 64)
		end, endErr := strconv.ParseUint(to, 16, 64)
		if strings.HasPrefix(rest, "rw-s") && startErr == nil && endErr == nil {
			ranges = append(ranges, addressRange{start, end})
		}
	}
	return ranges
}

// mappings are the pages through which a program sees a window.
type mappings [][]byte

// add maps a segment a second time, at addresses that outlive the window. MPI's
// own are free for any thread to take from the moment that it unmaps them.
//
// Only a shared mapping can be repeated. Asked to repeat a private one, Linux
// before 4.14 succeeds, with other memory. So any other segment stays where it is.
func (m *mappings) add(segment []byte, shared []addressRange) unsafe.Pointer {
	start := unsafe.Pointer(&segment[0])
	first := uint64(uintptr(start))
	if !slices.ContainsFunc(shared, func(r addressRange) bool { return r.start <= first && first+uint64(len(segment)) <= r.end }) {
		return start
	}
	before := int(first) % os.Getpagesize()
	size := before + len(segment)
	pages, err := unix.MremapPtr(unsafe.Add(start, -before), 0, nil, uintptr(size), unix.MREMAP_MAYMOVE)
	if err != nil {
		return start // a device's mapping, as under XPMEM, or there are no addresses to spare
	}
	*m = append(*m, unsafe.Slice((*byte)(pages), size))
	return unsafe.Add(pages, before)
}

// revoke replaces the mappings by inaccessible pages, so that a stale slice
// faults, and does not write over whatever would be mapped there next.
func (m mappings) revoke() error {
	var err error
	for _, pages := range m {
		_, failure := unix.MmapPtr(-1, 0, unsafe.Pointer(&pages[0]), uintptr(len(pages)), unix.PROT_NONE,
			unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE|unix.MAP_FIXED)
		err = errors.Join(err, failure)
	}
	if err == nil && len(m) > 0 {
		err = reserve(m)
	}
	if err != nil {
		return refuse("Free", ErrNoMem, "cannot unmap the window: %v", err)
	}
	return nil
}

// The addresses of the last window to be freed stay reserved, and those of earlier ones within these bounds.
const mostReservedBytes, mostReservedMappings = 256 << 20, 1024

var reserved struct {
	sync.Mutex
	mappings // oldest first
	bytes    int
}

// reserve keeps the addresses of a freed window, and gives back the oldest ones.
// Under a limit on addresses it keeps none, since the program may need them all.
func reserve(m mappings) error {
	reserved.Lock()
	defer reserved.Unlock()
	for _, pages := range m {
		reserved.mappings = append(reserved.mappings, pages)
		reserved.bytes += len(pages)
	}
	fewest, mostBytes := len(m), mostReservedBytes
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		fewest, mostBytes = 0, 0
	}
	for len(reserved.mappings) > fewest && (reserved.bytes > mostBytes || len(reserved.mappings) > mostReservedMappings) {
		oldest := reserved.mappings[0]
		reserved.mappings, reserved.bytes = reserved.mappings[1:], reserved.bytes-len(oldest)
		if err := unix.MunmapPtr(unsafe.Pointer(&oldest[0]), uintptr(len(oldest))); err != nil {
			return err
		}
	}
	return nil
}
