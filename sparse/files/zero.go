package files

import "errors"

// Only this package's functions make a usable Network, Inputs or Writer. The
// methods of a nil or zero one give these errors, or do nothing.
var (
	errNoNetwork  = errors.New("the network did not come from OpenNetwork")
	errNoInputs   = errors.New("the inputs did not come from OpenInputs")
	errNoWriter   = errors.New("the writer did not come from CreateCategories, CreateOutput or CreatePredictions")
	errNilContext = errors.New("the context is nil")
)

func (n *Network) opened() bool    { return n != nil && n.stack != nil }
func (in *Inputs[T]) opened() bool { return in != nil && in.unclaim != nil }
func (w *Writer[T]) created() bool { return w != nil && w.file != nil }
