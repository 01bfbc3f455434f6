package sparse

import "slices"

// An Output is what a network made of a range of input rows. Only the rows
// that ended non-zero are stored. It is a gonum matrix of Rows × Width.
type Output[T Float] struct {
	// The output covers input rows First up to First+Rows.
	First, Rows int
	// Width is the number of neurons in the last layer.
	Width int
	// Live lists the input rows that ended non-zero, in ascending order.
	Live []int
	// Values holds Width activations for each row in Live. It is empty if
	// only the categories were asked for.
	Values []T
	// Best is set if the best classes were asked for.
	Best Best[T]
}

// Best is the greatest few activations of some rows.
type Best[T Float] struct {
	// Top is how many each row has.
	Top int
	// Classes has the neurons of each row in turn, best first, and of equal ones the lowest first.
	// Scores has their activations.
	Classes []int32
	Scores  []T
}

// Row returns the activations of input row First+i without copying, or nil
// if they are all zero or were not asked for.
func (o *Output[T]) Row(i int) []T {
	k, live := slices.BinarySearch(o.Live, o.First+i)
	if !live || len(o.Values) == 0 {
		return nil
	}
	return o.Values[k*o.Width : (k+1)*o.Width]
}
