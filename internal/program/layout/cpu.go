package layout

import "github.com/millrace-hpc/millrace/internal/program"

// A CPUForm says how a CPU runs a layer. The device, the planner and inspect all take it from [OnCPU].
type CPUForm struct {
	// InPlace says that the layer needs only one tile, of Slots, if it follows another that could do so.
	InPlace bool
	Slots   int
	// BySource has an entry for each operation, which is nil unless the row kernel may serve it.
	BySource []*BySource
	// TakesLists says that the row kernel can take sparse inputs as they are, so that no tile need hold them.
	TakesLists bool
	// Windowed says that a [Window] of its outputs is enough to find their best.
	Windowed bool
}

// OnCPU is for the layer with an index in its network, on a CPU whose numbers have valueBytes.
func OnCPU(l *Layer, index int, caches Caches, valueBytes int) CPUForm {
	f := CPUForm{BySource: make([]*BySource, len(l.Ops))}
	if index > 0 && InPlace(l, caches) {
		f.InPlace, f.Slots = true, l.Ops[0].Weights.Reuse.Slots
		return f
	}
	takesLists := index == 0 && l.Residual == 0 && OnlyFirstReadsInput(l.Ops)
	for i, op := range l.Ops {
		if op.Kind != program.Product {
			continue
		}
		if b := op.Weights.BySource(caches, valueBytes); b.mayPay(i == 0 && takesLists) {
			f.BySource[i] = &b
		}
	}
	f.TakesLists = takesLists && f.BySource[0] != nil
	last := FinalProduct(l.Ops)
	f.Windowed = last >= 0 && l.Residual == 0 && l.Ops[last].Weights.Banded()
	return f
}

// BySourceBytes returns the memory of all the copies that the layer may make for the row kernel.
func (f CPUForm) BySourceBytes() (bytes int) {
	for _, b := range f.BySource {
		if b != nil {
			bytes += b.Bytes()
		}
	}
	return bytes
}

// OnlyFirstReadsInput reports whether a block's first operation is the only one to read the rows that enter it.
func OnlyFirstReadsInput[W any](ops []program.Op[W]) bool {
	const input = 0
	for _, op := range ops[1:] {
		if op.Src == input || op.ReadsDst() && op.Dst == input || op.Kind.HasIndex() && op.Index == input {
			return false
		}
		if op.Dst == input {
			break
		}
	}
	return true
}
