// Halo solves Laplace's equation on a square by Jacobi iteration, on a grid of
// ranks that exchange the edges of their tiles. The boundary is x²−y², which is
// also the exact solution, so the program checks its own answer.
//
// With -file it stores the square in one .npy file, and goes on from that file if
// it exists, on any number of ranks.
//
//	go build ./mpi/examples/halo
//	mpirun -n 4 ./halo -file square.npy -sweeps 500
//	mpirun -n 3 ./halo -file square.npy
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/mpi"
)

const (
	points     = 24 // along each side, within the boundary
	tolerance  = 1e-9
	checkEvery = 50 // sweeps; a check costs a collective
)

var (
	file       = flag.String("file", "", "the .npy file to go on from, and to store the result in")
	mostSweeps = flag.Int("sweeps", 10000, "stop after this many sweeps")
)

func exact(row, col int) float64 {
	x, y := float64(col)/(points+1), float64(row)/(points+1)
	return x*x - y*y
}

// A tile is one rank's points, within a halo one point wide.
type tile struct {
	grid        *mpi.Cart
	first, size []int // by row and column; first is where the halo's corner lies in the square
	values      []float64
}

func newTile(grid *mpi.Cart) *tile {
	t := &tile{grid: grid}
	for dim, parts := range grid.Dims() {
		part := grid.Coords()[dim]
		t.first = append(t.first, points*part/parts)
		t.size = append(t.size, points*(part+1)/parts-t.first[dim])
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
	return t
}

// box picks some of the tile's values.
func (t *tile) box(size, start []int) mpi.View {
	return mpi.Subarray([]int{t.size[0] + 2, t.size[1] + 2}, size, start)
}

// line picks a row (dim 0) or a column (dim 1), without its ends.
func (t *tile) line(dim, place int) mpi.View {
	size, start := slices.Clone(t.size), []int{1, 1}
	size[dim], start[dim] = 1, place
	return t.box(size, start)
}

// exchange fills the halo. At the boundary the peer is mpi.ProcNull, and nothing arrives.
func (t *tile) exchange(ctx context.Context) error {
	for dim, n := range t.size {
		behind, ahead, err := t.grid.Shift(dim, 1)
		if err != nil {
			return err
		}
		if _, err := mpi.SendrecvView(ctx, t.grid.Comm, t.values, t.line(dim, n), ahead, 0, t.values, t.line(dim, 0), behind, 0); err != nil {
			return err
		}
		if _, err := mpi.SendrecvView(ctx, t.grid.Comm, t.values, t.line(dim, 1), behind, 0, t.values, t.line(dim, n+1), ahead, 0); err != nil {
			return err
		}
	}
	return nil
}

// sweep averages each point's neighbours, and returns the largest change and the largest error.
func (t *tile) sweep() (change, wrong float64) {
	old, width := slices.Clone(t.values), t.size[1]+2
	for row := 1; row <= t.size[0]; row++ {
		for col := 1; col <= t.size[1]; col++ {
			i := row*width + col
			t.values[i] = (old[i-1] + old[i+1] + old[i-width] + old[i+width]) / 4
			change = max(change, math.Abs(t.values[i]-old[i]))
			wrong = max(wrong, math.Abs(t.values[i]-exact(t.first[0]+row, t.first[1]+col)))
		}
	}
	return change, wrong
}

// solve sweeps until nothing changes or the sweeps run out, and says which.
func (t *tile) solve(ctx context.Context) (outcome string, err error) {
	for sweeps := 1; sweeps <= *mostSweeps; sweeps++ {
		if err := t.exchange(ctx); err != nil {
			return "", err
		}
		change, wrong := t.sweep()
		if sweeps%checkEvery != 0 {
			continue
		}
		worst := []float64{change, wrong}
		if err := mpi.Allreduce(t.grid.Comm, worst, worst, mpi.Max); err != nil {
			return "", err
		}
		if worst[0] < tolerance {
			if worst[1] > 1000*tolerance {
				return "", fmt.Errorf("the solution is wrong by %g", worst[1])
			}
			return fmt.Sprintf("converged in %d sweeps, to within %.6f of the exact solution", sweeps, worst[1]), nil
		}
	}
	return fmt.Sprintf("stopped after %d sweeps", *mostSweeps), nil
}

func main() {
	flag.Parse()
	mpi.Main(run)
}

func run(ctx context.Context, world *mpi.Comm) error {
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
	if *file != "" {
		if err := t.load(*file); err != nil {
			return err
		}
	}
	outcome, err := t.solve(ctx)
	if err == nil && *file != "" {
		err = t.store(*file)
	}
	if err == nil && world.Rank() == 0 {
		fmt.Println(outcome)
	}
	return err
}
