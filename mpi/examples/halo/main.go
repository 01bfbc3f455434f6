// Halo solves Laplace's equation on a square by Jacobi iteration, on a grid of
// ranks that exchange the edges of their tiles. The boundary is x²−y², which is
// also the exact solution, so the program checks its own answer.
//
//	go build ./mpi/examples/halo && mpirun -n 4 ./halo
package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/mpi"
)

const (
	points     = 24 // along each side, within the boundary
	tolerance  = 1e-9
	mostSweeps = 10000
	checkEvery = 50 // sweeps; a check costs a collective
)

func exact(row, col int) float64 {
	x, y := float64(col)/(points+1), float64(row)/(points+1)
	return x*x - y*y
}

// A tile is one rank's points, within a halo one point wide.
type tile struct {
	first, size [2]int // by row and column; first is where the halo's corner lies in the square
	values      []float64
}

func (t *tile) at(row, col int) int { return row*(t.size[1]+2) + col }

func newTile(grid *mpi.Cart) *tile {
	var t tile
	for dim, parts := range grid.Dims() {
		part := grid.Coords()[dim]
		t.first[dim] = points * part / parts
		t.size[dim] = points*(part+1)/parts - t.first[dim]
	}
	for row := t.first[0]; row <= t.first[0]+t.size[0]+1; row++ {
		for col := t.first[1]; col <= t.first[1]+t.size[1]+1; col++ {
			value := 0.0
			if min(row, col) == 0 || max(row, col) == points+1 {
				value = exact(row, col)
			}
			t.values = append(t.values, value)
		}
	}
	return &t
}

// line returns the indices of a row (dim 0) or a column (dim 1).
func (t *tile) line(dim, place int) []int {
	indices := make([]int, t.size[1-dim])
	for i := range indices {
		if indices[i] = t.at(place, i+1); dim == 1 {
			indices[i] = t.at(i+1, place)
		}
	}
	return indices
}

// shift sends an edge one step along a dimension, and fills the opposite halo.
// At the boundary the peer is mpi.ProcNull, and nothing arrives.
func (t *tile) shift(ctx context.Context, grid *mpi.Cart, dim, step int) error {
	source, dest, err := grid.Shift(dim, step)
	if err != nil {
		return err
	}
	edge, halo := t.line(dim, t.size[dim]), t.line(dim, 0)
	if step < 0 {
		edge, halo = t.line(dim, 1), t.line(dim, t.size[dim]+1)
	}
	buf := make([]float64, len(edge))
	for i, index := range edge {
		buf[i] = t.values[index]
	}
	status, err := mpi.Sendrecv(ctx, grid.Comm, buf, dest, 0, buf, source, 0)
	for i, value := range buf[:status.Count] {
		t.values[halo[i]] = value
	}
	return err
}

// sweep averages each point's neighbours, and returns the largest change and the largest error.
func (t *tile) sweep() (change, wrong float64) {
	old := slices.Clone(t.values)
	for row := 1; row <= t.size[0]; row++ {
		for col := 1; col <= t.size[1]; col++ {
			i := t.at(row, col)
			t.values[i] = (old[i-1] + old[i+1] + old[t.at(row-1, col)] + old[t.at(row+1, col)]) / 4
			change = max(change, math.Abs(t.values[i]-old[i]))
			wrong = max(wrong, math.Abs(t.values[i]-exact(t.first[0]+row, t.first[1]+col)))
		}
	}
	return change, wrong
}

func main() { mpi.Main(solve) }

func solve(ctx context.Context, world *mpi.Comm) error {
	dims, err := mpi.DimsCreate(world.Size(), 0, 0)
	if err != nil {
		return err
	}
	if dims[0] > points {
		return fmt.Errorf("a grid of %v ranks leaves some with no points", dims)
	}
	grid, err := world.CartCreate(dims, nil)
	if err != nil {
		return err
	}
	t := newTile(grid)
	for sweeps := 1; sweeps <= mostSweeps; sweeps++ {
		for _, way := range [][2]int{{0, 1}, {0, -1}, {1, 1}, {1, -1}} {
			if err := t.shift(ctx, grid, way[0], way[1]); err != nil {
				return err
			}
		}
		change, wrong := t.sweep()
		if sweeps%checkEvery != 0 {
			continue
		}
		worst := []float64{change, wrong}
		if err := mpi.Allreduce(grid.Comm, worst, worst, mpi.Max); err != nil {
			return err
		}
		if worst[0] < tolerance {
			if world.Rank() == 0 {
				fmt.Printf("converged in %d sweeps, to within %.6f of the exact solution\n", sweeps, worst[1])
			}
			return nil
		}
	}
	return fmt.Errorf("no convergence in %d sweeps", mostSweeps)
}
