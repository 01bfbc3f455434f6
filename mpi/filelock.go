package mpi

// How a call on a file gets into MPI.
//
// Open MPI allows one call at a time on a file, and ROMIO one in the whole process. Both
// wait for other ranks within a collective call. So if two goroutines entered in
// different orders on two ranks, each rank would wait for the call that the other keeps out.
//
// Under Main, a collective call therefore enters MPI only once all its ranks have their
// locks. Under Init the ranks can't confer, and a call that is kept out for long is refused.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A fileLock stands in front of the library's own, where no wait can be given up.
type fileLock struct {
	held chan struct{}
	// waitingSince is when the holder began a call that other ranks may never join. It is nil for any other call.
	waitingSince atomic.Pointer[time.Time]
}

func newFileLock() *fileLock { return &fileLock{held: make(chan struct{}, 1)} }

// processFileLock is the lock of all files whose calls the library can't overlap.
var processFileLock = newFileLock()

func (l *fileLock) tryLock() bool {
	select {
	case l.held <- struct{}{}:
		return true
	default:
		return false
	}
}

// filePatience is how long a call waits, under Init, for what other ranks may never do.
var filePatience = 10 * time.Second

func (l *fileLock) lock(call string) error {
	for !l.tryLock() {
		holder := l.waitingSince.Load()
		select {
		case l.held <- struct{}{}:
			return nil
		case <-time.After(filePatience):
		}
		if holder != nil && holder == l.waitingSince.Load() {
			return refuse(call, ErrFile, "another goroutine has been in a collective call on a file for %v, and MPI allows no other "+
				"meanwhile, so the ranks may be waiting for each other; make the calls on files from one goroutine, or start MPI with mpi.Main",
				time.Since(*holder).Round(time.Second))
		}
	}
	return nil
}

func (l *fileLock) unlock() {
	l.waitingSince.Store(nil)
	<-l.held
}

// do runs a call on the open file. check, which may be nil, looks at its arguments, and body calls MPI.
// noted has the arguments on which the ranks of a collective call must agree, and is nil for any other.
func (f *File) do(call, op string, noted *checker.Call, check, body func() error) error {
	if f == nil || f.comm == nil {
		return refuse(call, ErrFile, "the file is nil")
	}
	checkOpen := func() error {
		if f.handle == 0 {
			return fmt.Errorf("%w (%w)", fs.ErrClosed, refuse(call, ErrFile, "the file was closed"))
		}
		if check == nil {
			return nil
		}
		return check()
	}
	if noted != nil && !f.comm.freed.Load() {
		noted.Kind = op
		return f.failure(op, f.comm.inTurn(call, noted, func() error { return f.withPeers(call, checkOpen(), body) }))
	}
	if err := f.lock.lock(call); err != nil {
		return f.failure(op, err)
	}
	defer f.lock.unlock()
	err := checkOpen()
	if err == nil {
		err = inFile(call, body())
	}
	return f.failure(op, err)
}

// withPeers runs the body of a collective call, unless its arguments have met a refusal.
func (f *File) withPeers(call string, refusal error, body func() error) error {
	if f.peers == nil {
		if refusal != nil {
			return refusal
		}
		if err := f.lock.lock(call); err != nil {
			return err
		}
		defer f.lock.unlock()
		if f.comm.size > 1 {
			f.lock.waitingSince.Store(new(time.Now()))
		}
		return inFile(call, body())
	}
	// The ranks meet before any takes its lock, so that none holds it while another is busy elsewhere.
	if err := f.agree(call, refusal); err != nil {
		return err
	}
	if err := f.lockOnAllRanks(call); err != nil {
		return named(call, err)
	}
	err := inFile(call, body())
	f.lock.unlock()
	return f.agree(call, err)
}

// lockOnAllRanks returns once every rank of the file holds its lock.
func (f *File) lockOnAllRanks(call string) error {
	got := f.lock.tryLock()
	all, err := AllreduceValue(f.peers, got, LAnd)
	if all && err == nil {
		return nil
	}
	if got {
		f.lock.unlock()
	}
	if err != nil {
		return err
	}
	return f.lockInOrder(call)
}

// lockInOrder has the ranks take their locks one after another, in the order of the
// world's ranks. Every file keeps to that order, so no waits can form a circle.
func (f *File) lockInOrder(call string) error {
	c := f.peers
	inWorld, err := libmpi.AllInWorld(c.handle, c.size)
	if err != nil {
		return err
	}
	order := slices.Sorted(slices.Values(inWorld))
	place := slices.Index(order, inWorld[c.rank])
	rankAt := func(place int) int {
		if place < 0 || place == c.size {
			return ProcNull
		}
		return slices.Index(inWorld, order[place])
	}
	if _, err := Recv[byte](context.Background(), c, nil, rankAt(place-1), 0); err != nil {
		return err
	}
	if err := f.lock.lock(call); err != nil {
		return err
	}
	if err := cmp.Or(Send[byte](c, nil, rankAt(place+1), 0), c.Barrier()); err != nil {
		f.lock.unlock()
		return err
	}
	return nil
}

// agree returns an error on every rank if any has one. If that is the system's, all can tell which.
func (f *File) agree(call string, failure error) error {
	agreed := f.peers.agree(call, failure)
	if agreed == nil {
		return nil
	}
	own, _ := errors.AsType[syscall.Errno](failure)
	errno, err := AllreduceValue(f.peers, int(own), Max)
	if failure != nil || errno == 0 || err != nil {
		return cmp.Or(failure, named(call, agreed))
	}
	return fmt.Errorf("%w (%w)", syscall.Errno(errno), agreed)
}

// inFile is during for a call that the system may have failed.
func inFile(call string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("%w (%w)", errno, refuse(call, ErrIO, "the file system failed the call"))
	}
	return during(call, err)
}
