package mpi

import (
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Today's kernels refuse to repeat a private mapping, so this checks that none is asked to.
func TestOnlySharedMemoryIsMappedAgain(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(memory)) }()
	private := unsafe.Pointer(&memory[2*page])
	_, err = unix.MmapPtr(-1, 0, private, uintptr(page), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED)
	require.NoError(t, err)

	shared, at := sharedRanges(), uint64(uintptr(private))
	require.False(t, slices.ContainsFunc(shared, func(r addressRange) bool { return r.start <= at && at < r.end }))
	var m mappings
	require.Equal(t, private, m.add(memory[2*page:], shared))
	require.Equal(t, unsafe.Pointer(&memory[page]), m.add(memory[page:], shared), "its end is private")
	require.Empty(t, m)

	again := unsafe.Slice((*byte)(m.add(memory[5:2*page], shared)), 2*page-5)
	require.Len(t, m, 1)
	again[len(again)-1] = 7
	require.EqualValues(t, 7, memory[2*page-1])
	require.NoError(t, m.revoke())
}
