package libmpi

import (
	"runtime"
	"sync"
)

// spareThreads is more than Go asks for while one goroutine is in a long call to C and no other runs.
const spareThreads = 3

// startSpareThreads leaves idle threads with Go's scheduler, so that it starts none while MPI loads.
//
// As UCX loads, it overwrites the first instructions of libc's mmap with a jump. A thread that is
// among them at that moment crashes, and starting a thread calls mmap for its stack.
func startSpareThreads() error {
	var started, ended sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		ended.Go(func() {
			// Each waits with a thread to itself, which it leaves idle by unlocking.
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	ended.Wait()
	// This stops the world, and so waits for any thread that is still being started.
	runtime.ReadMemStats(new(runtime.MemStats))
	return nil
}
