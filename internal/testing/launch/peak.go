package launch

import (
	"os"
	"runtime/debug"
	"syscall"
)

// PeakMemory returns the most bytes that a process which has ended, or any of its
// descendants, had resident. Call [ForgetOwnPeak] before starting it.
func PeakMemory(ended *os.ProcessState) int64 { return ended.SysUsage().(*syscall.Rusage).Maxrss << 10 }

// ForgetOwnPeak lowers this process's peak to the memory that it now needs. A child
// shares its memory until it calls exec, so Linux starts the child's peak from this one.
func ForgetOwnPeak() error {
	debug.FreeOSMemory()
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // see proc(5)
}
