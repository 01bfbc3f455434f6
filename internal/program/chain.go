package program

import "fmt"

// A Chain is told of layers in order. It checks that they fit together, and finds where their blocks end.
type Chain struct {
	// Next is the index in the network of the layer to come.
	Next int

	given   int   // the neurons that the last layer gives, or zero if there has been none
	opener  Shape // the first layer of the latest residual block
	opened  int   // its index
	lacking int   // how many of that block's layers are still to come
}

// Add takes the next layer, and reports whether it ends a residual block.
func (c *Chain) Add(s Shape) (ends bool, err error) {
	c.Next++ // so it is this layer's number, counted from 1
	if c.given != 0 && s.In != c.given {
		return false, fmt.Errorf("layer %d: %w", c.Next, WidthError(s.In, c.given))
	}
	c.given = s.Out
	if s.Graph && c.Inside() {
		return false, fmt.Errorf("layer %d is a graph, and can't be inside the residual block that layer %d begins", c.Next, c.opened+1)
	}
	if s.Residual > 0 {
		if c.Inside() {
			return false, fmt.Errorf("layer %d begins a residual block inside the one that layer %d begins", c.Next, c.opened+1)
		}
		c.opener, c.opened, c.lacking = s, c.Next-1, s.Residual
	}
	if !c.Inside() {
		return false, nil
	}
	c.lacking--
	if c.lacking == 0 && s.Out != c.opener.In {
		return false, fmt.Errorf("the residual block of layers %d to %d takes %d neurons, but gives %d", c.opened+1, c.Next, c.opener.In, s.Out)
	}
	return c.lacking == 0, nil
}

// Inside reports whether the next layer belongs to a block that has begun.
func (c *Chain) Inside() bool { return c.lacking > 0 }

// End returns an error if the layers may not stop here.
func (c *Chain) End() error {
	if c.Inside() {
		return fmt.Errorf("the layers end inside the residual block that layer %d begins, which lacks %d more", c.opened+1, c.lacking)
	}
	return nil
}

// WidthError says that a layer doesn't fit the one before it.
func WidthError(takes, given int) error {
	return fmt.Errorf("it takes %d neurons, but the layer before it gives %d", takes, given)
}
