package libmpi

// #include "shim.h"
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/pattern"
)

// A block is some items of a datatype, end to end.
type block struct {
	count    C.int
	datatype C.handle
}

// A builder makes a layout's datatype from the inside out. After a failure it makes nothing more.
type builder struct {
	*Layout
	made []C.handle // the last is the outermost so far
	code C.int
}

func (l *Layout) build() (Handle, error) {
	return newType(func(made *C.handle) C.int {
		b := builder{Layout: l}
		b.whole()
		if last := len(b.made) - 1; b.code == 0 {
			*made, b.made = b.made[last], b.made[:last]
		}
		for i := range b.made {
			C.mr_Type_free(&b.made[i])
		}
		return b.code
	})
}

func (b *builder) derive(create func(made *C.handle) C.int) block {
	var made C.handle
	if b.code == 0 {
		if b.code = create(&made); b.code == 0 {
			b.made = append(b.made, made)
		}
	}
	return block{1, made}
}

func (b *builder) bytes(elements int) C.int64_t { return C.int64_t(elements * b.Unit) }

func (b *builder) whole() {
	p, extent := &b.Picks, b.Period
	all := b.blockOf(p)
	if p.IsRun() {
		all = b.derive(func(made *C.handle) C.int { return C.mr_Type_contiguous(all.count, all.datatype, made) })
	}
	// A datatype whose size is its extent passes for one run of bytes, as it does in
	// selfsend.c. One that picks every element in another order must not.
	if extent == 0 && p.List != nil && !p.List.Ascends() {
		extent = max(p.Len, p.End-p.Start) + 1
	}
	if extent > 0 {
		b.derive(func(made *C.handle) C.int { return C.mr_Type_create_resized(all.datatype, 0, b.bytes(extent), made) })
	}
}

// blockOf describes a pattern from its Start.
func (b *builder) blockOf(p *pattern.Pattern) block {
	inner := block{C.int(p.Run * b.Unit / max(b.Element.Bytes, 1)), C.handle(cmp.Or(b.Element.Type, byteType))}
	if p.List != nil {
		inner = b.list(p.List, p.Start)
	}
	for _, axis := range p.Axes {
		inner = b.derive(func(made *C.handle) C.int {
			return C.mr_Type_create_hvector(C.int(axis.Count), inner.count, b.bytes(axis.Stride), inner.datatype, made)
		})
	}
	return inner
}

func (b *builder) list(l *pattern.List, start int) block {
	n, onlyRuns := l.Parts(), true
	counts, offsets, types := make([]C.int, n), make([]C.int64_t, n), make([]Handle, n)
	for i := range n {
		part := l.Part(i)
		of := b.blockOf(&part)
		counts[i], offsets[i], types[i] = of.count, b.bytes(part.Start-start), Handle(of.datatype)
		onlyRuns = onlyRuns && part.IsRun()
	}
	return b.derive(func(made *C.handle) C.int {
		if onlyRuns {
			return C.mr_Type_create_hindexed(C.int(n), &counts[0], &offsets[0], C.handle(types[0]), made)
		}
		return C.mr_Type_create_struct(C.int(n), &counts[0], &offsets[0], unsafe.Pointer(&handleArray(types)[0]), made)
	})
}
