package mpi_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/mpi"
)

func TestFileFullDisk(t *testing.T) {
	testenv.Disk(t, "tmpfs", "size=4k") // or skip
	underMainAndInit(t, 3, fileFillsDisk, fileOnFullDisk, filePassesSizeLimit)
}

// A writing is one way for the ranks to fill a file with the numbers from zero on.
type writing struct {
	each, run  int // the elements that a rank writes, and how many of them lie end to end
	collective bool
	hints      map[string]string
}

// With these, a write of 256 KiB takes MPI many rounds, as a large one does by default.
var smallBuffers = map[string]string{"cb_buffer_size": "131072", "ind_wr_buffer_size": "32768"}

var writings = []writing{
	{1 << 15, 1 << 15, true, nil}, {1 << 15, 16, true, nil},
	{1 << 15, 1 << 15, true, smallBuffers}, {1 << 15, 16, true, smallBuffers},
	{1 << 15, 1 << 15, false, nil}, {1 << 15, 16, false, smallBuffers},
}

// open returns a new file, and a function that writes this rank's share of it.
func (w writing) open(t *testing.T, c *mpi.Comm, name string) (*mpi.File, func() error) {
	f := must(mpi.OpenFile(c, name, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, w.hints))(t)
	require.NoError(t, mpi.SetFileView[int](f, 0, mpi.Strided(c.Rank()*w.run, w.each/w.run, w.run, c.Size()*w.run)))
	share := make([]int, w.each)
	for i := range share {
		share[i] = (i/w.run*c.Size()+c.Rank())*w.run + i%w.run
	}
	if w.collective {
		return f, func() error { return mpi.WriteAtAll(f, share, 0) }
	}
	return f, func() error { return mpi.WriteAt(f, share, 0) }
}

// failsUntil requires the write to fail for a cause, and to succeed on the same File once makeRoom has been called.
func (w writing) failsUntil(t *testing.T, c *mpi.Comm, name string, cause syscall.Errno, makeRoom func()) {
	f, write := w.open(t, c, name)
	err := write()
	if err != nil {
		require.ErrorIs(t, err, mpi.ErrIO)
		require.ErrorContains(t, err, "write "+name+": "+cause.Error())
	}
	if w.collective {
		requireFailure(t, c, err, cause, "%+v", w)
	} else {
		require.Contains(t, must(mpi.AllgatherValue(c, err != nil))(t), true, "%+v", w)
	}
	makeRoom()
	require.NoError(t, c.Barrier())
	require.NoError(t, write(), "%+v", w)
	require.NoError(t, f.Close())
	require.NoError(t, c.Barrier())
	if c.Rank() == 0 {
		require.True(t, string(raw.Bytes(series(0, w.each*c.Size()))) == string(must(os.ReadFile(name))(t)), "%+v", w)
		require.NoError(t, os.Remove(name))
	}
}

// fillsDisk leaves the file a sixteenth of its room, and then all but a page.
func (w writing) fillsDisk(t *testing.T, c *mpi.Comm) {
	const spare = 1 << 17 // for files of MPI's own
	needed := 8 * w.each * c.Size()
	disk := onRankZero(t, c, func() string { return testenv.Disk(t, "tmpfs", fmt.Sprint("size=", needed+spare)) })
	for _, room := range []int{needed / 16, needed - os.Getpagesize()} {
		ballast := filepath.Join(disk, "ballast")
		if c.Rank() == 0 {
			require.NoError(t, os.WriteFile(ballast, make([]byte, needed+spare-room), 0o600))
		}
		require.NoError(t, c.Barrier())
		w.failsUntil(t, c, filepath.Join(disk, "file"), syscall.ENOSPC, func() {
			if c.Rank() == 0 {
				require.NoError(t, os.Remove(ballast))
			}
		})
	}
}

func fileFillsDisk(_ context.Context, t *testing.T, c *mpi.Comm) {
	for _, w := range writings {
		w.fillsDisk(t, c)
	}
}

// The disk has no room from the start. ROMIO's driver for NFS writes with other calls than the rest.
func fileOnFullDisk(_ context.Context, t *testing.T, c *mpi.Comm) {
	disk := onRankZero(t, c, func() string {
		disk := testenv.Disk(t, "tmpfs", "size=64k,nr_inodes=3")
		require.ErrorIs(t, os.WriteFile(disk+"/ballast", make([]byte, 1<<20), 0o600), syscall.ENOSPC)
		// Open MPI tries locks on a file of each rank's own, which would race with this one for the last inode.
		require.NoError(t, os.WriteFile(disk+"/last", nil, 0o600))
		return disk
	})
	for _, together := range []bool{true, false} {
		f, write := writing{1 << 10, 16, together, nil}.open(t, c, "nfs:"+disk+"/last")
		requireFailure(t, c, write(), syscall.ENOSPC)
		require.NoError(t, f.Close())
	}
	require.Error(t, errOf(mpi.OpenFile(c, disk+"/one-too-many", os.O_CREATE|os.O_WRONLY, nil)))
}

// limitFileSize does what "ulimit -f" does, until lift is called.
func limitFileSize(t *testing.T, bytes int) (lift func()) {
	var before syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(bytes), Max: before.Max}))
	return func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
}

func (w writing) passesSizeLimit(t *testing.T, c *mpi.Comm, name string) {
	w.failsUntil(t, c, name, syscall.EFBIG, limitFileSize(t, 8*w.each*c.Size()-3))
	require.NoError(t, c.Barrier())
}

func filePassesSizeLimit(_ context.Context, t *testing.T, c *mpi.Comm) {
	name := sharedName(t, c)
	for _, w := range writings {
		w.passesSizeLimit(t, c, name)
	}
	f := must(mpi.OpenFile(c, name, os.O_CREATE|os.O_WRONLY, nil))(t)
	defer limitFileSize(t, 1<<20)()
	require.Error(t, f.Truncate(2<<20))
	require.NoError(t, f.Close())
}

// A test can't have a quota or a bad sector, so testdata/faultydisk.c plays them.
func TestFileFaultyDisk(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil {
		testenv.Missing(t, "a C compiler")
	}
	if !strings.Contains(os.Getenv("LD_PRELOAD"), "faultydisk") {
		library := filepath.Join(t.TempDir(), "faultydisk.so")
		output, err := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", library, "testdata/faultydisk.c").CombinedOutput()
		require.NoError(t, err, "%s", output)
		t.Setenv("LD_PRELOAD", os.Getenv("LD_PRELOAD")+" "+library)
	}
	underMainAndInit(t, 3, filePassesQuota, fileFailsAtClose, fileHasBadSector)
}

func filePassesQuota(_ context.Context, t *testing.T, c *mpi.Comm) {
	name := sharedName(t, c) + ".quota"
	for _, w := range []writing{{1 << 14, 16, true, nil}, {1 << 14, 1 << 14, true, nil}} {
		f, write := w.open(t, c, name)
		requireFailure(t, c, write(), syscall.EDQUOT, "%+v", w)
		require.NoError(t, f.Close())
	}
}

func fileFailsAtClose(_ context.Context, t *testing.T, c *mpi.Comm) {
	f, write := writing{64, 16, true, nil}.open(t, c, sharedName(t, c)+".late")
	require.NoError(t, write())
	requireFailure(t, c, f.Close(), syscall.EDQUOT)
}

func fileHasBadSector(_ context.Context, t *testing.T, c *mpi.Comm) {
	const rows = 1 << 11
	name := sharedName(t, c) + ".bad"
	f := openSeries(t, c, name, 16*rows*c.Size(), map[string]string{"cb_buffer_size": "400000"})
	require.NoError(t, mpi.SetFileView[int](f, 0, mpi.Strided(16*c.Rank(), rows, 8, 16*c.Size())))
	buf := make([]int, 8*rows)
	require.ErrorIs(t, errOf(mpi.ReadAt(f, buf, 0)), syscall.EIO)
	requireFailure(t, c, errOf(mpi.ReadAtAll(f, buf, 0)), syscall.EIO)

	// ROMIO reads the gaps, to write them back. Whether the write fails or not, they must stay.
	if err := mpi.WriteAtAll(f, buf, 0); err != nil {
		require.ErrorIs(t, err, syscall.EIO)
	}
	require.NoError(t, f.Close())
	require.NoError(t, c.Barrier())
	for i, n := range raw.Slice[int](must(os.ReadFile(name))(t)) {
		if i%16 >= 8 && n != i+1 {
			t.Fatalf("element %d, in a gap, has become %d", i, n)
		}
	}
}

// Rank 0, which ROMIO and Open MPI have write for the others, is testdata/filepeer.c.
func TestFileBesideC(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		var others []string
		if !underInit {
			others = []string{"-n", "1", filepath.Join(t.TempDir(), "filepeer")}
			l.Compile(t, "-o", others[2], "testdata/filepeer.c")
			t.Setenv("SMALL_DISK", testenv.Disk(t, "tmpfs", "size=256k"))
			t.Setenv("DISK_WITHOUT_FALLOCATE", testenv.Disk(t, "ramfs", "mode=700"))
		}
		runUnderInit(t, l, 2, others, fileBesideC)
	})
}

func fileBesideC(_ context.Context, t *testing.T, c *mpi.Comm) {
	open := func(disk string) *mpi.File {
		return must(mpi.OpenFile(c, os.Getenv(disk)+"/file", os.O_CREATE|os.O_RDWR, map[string]string{"cb_buffer_size": "131072"}))(t)
	}
	for _, disk := range []string{"DISK_WITHOUT_FALLOCATE", "SMALL_DISK"} {
		f := open(disk)
		v, places := block(0, side, 40*c.Rank()-20, 40*c.Rank()+20)
		require.NoError(t, mpi.SetFileView[int](f, 0, v))
		require.NoError(t, mpi.WriteAtAll(f, places, 0))
		settle(t, c, f)
		require.NoError(t, mpi.SetFileView[int](f, 0, mpi.View{}))
		whole := make([]int, side*side)
		require.Equal(t, len(whole), must(mpi.ReadAtAll(f, whole, 0))(t))
		require.True(t, slices.Equal(series(0, side*side), whole))
		require.NoError(t, f.Close())
	}

	f := open("SMALL_DISK")
	require.NoError(t, mpi.SetFileView[int](f, 0, mpi.Strided(16*(c.Rank()-1), 1<<12, 16, 32)))
	require.ErrorIs(t, mpi.WriteAtAll(f, make([]int, 1<<16), 0), syscall.ENOSPC)
	require.NoError(t, f.Close())
}
