package panics_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
)

func TestErrorsPassThrough(t *testing.T) {
	require.NoError(t, panics.Catch(func() error { return nil }))
	require.Same(t, io.EOF, panics.Catch(func() error { return io.EOF }))
	require.False(t, debug.SetPanicOnFault(false), "the goroutine's setting is restored")
}

func explode(value any) error { panic(value) }

func TestPanicCarriesItsValueAndStack(t *testing.T) {
	var tasks errgroup.Group
	tasks.Go(panics.Guard(func() error { return explode("bang") }))
	err := tasks.Wait()
	require.ErrorContains(t, err, "panic: bang")
	require.ErrorContains(t, err, "panics_test.explode")
	require.NoError(t, errors.Unwrap(err))

	require.ErrorIs(t, panics.Catch(func() error { return explode(io.EOF) }), io.EOF)
}

func TestFaultGivesItsAddress(t *testing.T) {
	empty, err := os.Create(filepath.Join(t.TempDir(), "empty"))
	require.NoError(t, err)
	defer empty.Close()
	page, err := syscall.Mmap(int(empty.Fd()), 0, os.Getpagesize(), syscall.PROT_READ, syscall.MAP_SHARED)
	require.NoError(t, err)
	defer func() { require.NoError(t, syscall.Munmap(page)) }()

	err = panics.Catch(func() error { return syscall.Errno(page[7]) })
	var fault interface{ Addr() uintptr }
	require.ErrorAs(t, err, &fault)
	require.Equal(t, uintptr(unsafe.Pointer(&page[7])), fault.Addr())
}
