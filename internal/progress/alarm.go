package progress

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An alarm lets one goroutine sleep until another rings it. It is a futex, since
// Go's timers round a sleep up to a millisecond, and wake several threads to end it.
type alarm struct{ state atomic.Uint32 }

const (
	alarmSilent = iota
	alarmRung
	alarmAwaited
)

// From futex(2).
const futexWaitPrivate, futexWakePrivate = 128, 129

// reset forgets any earlier ring.
func (a *alarm) reset() { a.state.Store(alarmSilent) }

func (a *alarm) ring() {
	if a.state.Swap(alarmRung) == alarmAwaited {
		_, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&a.state)), futexWakePrivate, 1)
	}
}

// sleep returns at once if the alarm has rung since reset. A signal also cuts it short.
func (a *alarm) sleep(length time.Duration) {
	if a.state.CompareAndSwap(alarmSilent, alarmAwaited) {
		timeout := unix.NsecToTimespec(int64(length))
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&a.state)), futexWaitPrivate, alarmAwaited,
			uintptr(unsafe.Pointer(&timeout)), 0, 0)
	}
}
