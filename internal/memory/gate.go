package memory

import "math"

// A LayerSize is what a reader knows of a layer before it makes room for it.
type LayerSize struct {
	In, Out, Edges int
	// Scratch is the bytes that the reader needs besides the layer's own.
	Scratch int
}

// An Admit waits until there is room to read a layer, or says why there never will be.
// A reader calls it before it allocates, and again whenever the layer proves larger.
type Admit func(LayerSize) error

// A Gate keeps the reading of a network's layers, of which several are read at once, within a budget.
type Gate interface {
	// Ahead returns how many layers may be read at once. It may fall when a layer is admitted.
	Ahead() int
	// Admit is as the type [Admit]. awaitTurn waits until the layer is among the first Ahead that are still being read.
	Admit(s LayerSize, awaitTurn func() error) error
}

// ProcessGate is the gate of a reader that no pipeline drives. It only refuses a layer that is too large for the whole process.
type ProcessGate struct{}

// Ahead sets no limit.
func (ProcessGate) Ahead() int { return math.MaxInt }

// Admit never waits.
func (ProcessGate) Admit(s LayerSize, _ func() error) error {
	const edgeBytes, neuronBytes = 12, 16 // in a sparse.Layer
	return CheckFits(int64(edgeBytes*s.Edges + neuronBytes*s.Out + s.Scratch))
}
