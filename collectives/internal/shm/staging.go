package shm

import (
	"sync"

	"github.com/millrace-hpc/millrace/internal/kernel/vec"
)

// A stagingArea holds short-lived copies of private buffers, where peers can see them.
type stagingArea struct {
	mu   sync.Mutex // guards free
	free extents
}

// Stage returns a copy of data within the region, or nil if there is no room.
// data must not be empty.
func (r *Region) Stage(data []byte) []byte {
	r.staging.mu.Lock()
	offset, ok := r.staging.free.take(roundUp(len(data), lineSize))
	r.staging.mu.Unlock()
	if !ok {
		return nil
	}
	staged := r.stagingWindow.view(offset, len(data))
	if staged == nil {
		r.unstage(offset, len(data))
		return nil
	}
	vec.Copy(staged, data)
	return staged
}

// Unstage releases what Stage returned. The pages stay mapped, so that the next
// copy causes no page faults.
func (r *Region) Unstage(staged []byte) { r.unstage(r.Offset(staged), len(staged)) }

func (r *Region) unstage(offset, n int) {
	r.staging.mu.Lock()
	defer r.staging.mu.Unlock()
	r.staging.free.give(offset, roundUp(n, lineSize))
}
