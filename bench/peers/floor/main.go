//go:build floor

// Command floor is bw at the least cost that a Go binding with requests could have: one call
// to C, one allocation and one lock for each message. It checks nothing, and pins no buffer.
// Its trial and output are those of ../mpi.c. Build it with CC=mpicc and the tag floor.
//
//	mpirun -n 2 floor bw:BYTES:ITERATIONS
package main

// #cgo noescape start_message
// #cgo nocallback start_message
// #include "calls.h"
import "C"

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// A request stands for what a binding gives its caller.
type request struct {
	buffer unsafe.Pointer
	slot   C.int
}

// pending stands for a binding's table of requests, which any goroutine may use.
var pending struct {
	sync.Mutex
	requests [C.WINDOW]*request
}

func main() {
	var bytes, iterations int
	if _, err := fmt.Sscanf(strings.Join(os.Args[1:], " "), "bw:%d:%d\n", &bytes, &iterations); err != nil || bytes < 1 || bytes > 1<<29 || iterations < 1 {
		log.Fatal("usage: mpirun -n 2 floor bw:BYTES:ITERATIONS")
	}
	runtime.LockOSThread() // for the thread that starts MPI to finalize it
	rank := C.start_mpi()
	if rank < 0 {
		log.Fatal("the floor needs 2 ranks, and MPI_THREAD_MULTIPLE")
	}
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2) // as mpi.Main does, or the runtime interrupts every long call to C
	}
	buffer := C.calloc(C.size_t(bytes), 1)
	moveWindows(rank, buffer, C.int(bytes), iterations/10+1)
	start := time.Now()
	moveWindows(rank, buffer, C.int(bytes), iterations)
	if rank == 0 {
		fmt.Printf("{\"figure\": %g}\n", float64(bytes*C.WINDOW*iterations)/time.Since(start).Seconds()/1e6)
	}
	C.MPI_Finalize()
}

func moveWindows(rank C.int, buffer unsafe.Pointer, bytes C.int, n int) {
	for range n {
		for slot := range C.int(C.WINDOW) {
			r := &request{buffer, slot}
			pending.Lock()
			pending.requests[slot] = r
			pending.Unlock()
			C.start_message(rank, r.buffer, bytes, r.slot)
		}
		C.finish_window(rank)
	}
}
