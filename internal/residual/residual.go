// Package residual follows the residual blocks along a chain of layers, for all
// who must know where one ends or refuse one that is malformed.
package residual

import "fmt"

// A Tracker is told of layers in order. The zero value is outside any block.
type Tracker struct {
	first, width int // the number of the open block's first layer, and the neurons that it takes
	left         int // the block's layers that are still to come
}

// Next moves past the layer with a number, counted from 1, and with the fields In, Out and
// Residual of a valid sparse.Layer. It reports whether that layer ends a block.
func (t *Tracker) Next(number, in, out, residual int) (ends bool, err error) {
	if residual > 0 {
		if t.Inside() {
			return false, fmt.Errorf("layer %d begins a residual block inside the one that layer %d begins", number, t.first)
		}
		*t = Tracker{first: number, width: in, left: residual}
	}
	if !t.Inside() {
		return false, nil
	}
	if t.left--; t.left == 0 && out != t.width {
		return false, fmt.Errorf("the residual block of layers %d to %d takes %d neurons, but gives %d", t.first, number, t.width, out)
	}
	return t.left == 0, nil
}

// Inside reports whether the next layer belongs to a block that has begun.
func (t *Tracker) Inside() bool { return t.left > 0 }

// End returns an error if the layers may not stop here.
func (t *Tracker) End() error {
	if t.Inside() {
		return fmt.Errorf("the layers end inside the residual block that layer %d begins, which lacks %d more", t.first, t.left)
	}
	return nil
}
