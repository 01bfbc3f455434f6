package bench

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// buffer returns size bytes whose pages exist, and whose floats are not subnormal, which would be slow.
// They last until freeBuffers. A failure is left in r.err.
func buffer[T element](r *run, size int) []T {
	if r.sized += size; r.dry || size == 0 {
		return nil
	}
	buf, err := r.layer.alloc(size)
	if err != nil {
		r.err = err
		return nil
	}
	for i := range buf {
		buf[i] = 'a'
	}
	r.held = append(r.held, buf)
	return raw.Slice[T](buf)
}

func buffers[T element](r *run, n, size int) [][]T {
	bufs := make([][]T, n)
	for i := range bufs {
		bufs[i] = buffer[T](r, size)
	}
	return bufs
}

func (r *run) freeBuffers() (err error) {
	for _, buf := range r.held {
		err = errors.Join(err, r.layer.free(buf))
	}
	r.held = nil
	return err
}

// fits refuses, before anything is measured, a size whose buffers exceed the host's memory.
func (r *run) fits(b *benchmark, size int) error {
	if size == 0 {
		return nil
	}
	dry := *r
	dry.dry, dry.sized = true, 0
	b.prepare(&dry, size)
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return err
	}
	if memory := int(host.Totalram) * int(host.Unit); dry.sized > memory {
		return fmt.Errorf("%s at %d bytes needs %d MiB a rank, but this host has %d MiB", b.name, size, dry.sized>>20, memory>>20)
	}
	return nil
}
