// Package parallel runs a loop on all cores.
package parallel

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// For calls task(0) up to task(n), and begins no more of them once one has failed. It returns
// the error of the lowest that failed, which for a panic is a [*panics.Error].
// The caller takes tasks too, so a lone task costs no goroutine.
func For(n int, task func(i int) error) error {
	errs := make([]error, n)
	var begun atomic.Int64
	work := func() {
		for i := int(begun.Add(1)) - 1; i < n; i = int(begun.Add(1)) - 1 {
			if errs[i] = panics.Catch(func() error { return task(i) }); errs[i] != nil {
				begun.Store(int64(n))
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	return cmp.Or(errs...)
}

// Ranges is [For] with a task for each step of the range from 0 up to n. The last may be shorter.
func Ranges(n, step int, task func(first, end int) error) error {
	return For((n+step-1)/step, func(i int) error { return task(i*step, min((i+1)*step, n)) })
}
