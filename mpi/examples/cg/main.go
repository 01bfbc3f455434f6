// Cg solves Ax = b by conjugate gradients, with gonum for the work on each rank. A
// rank holds some rows of A and the same rows of each vector. b is made from a
// known x, so the program checks its own answer.
//
//	go build ./mpi/examples/cg && mpirun -n 4 ./cg
package main

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/mpi"
)

const order, tolerance = 300, 1e-10

// A matrix is this rank's rows of a symmetric positive definite one.
type matrix struct {
	comm   *mpi.Comm
	rows   *mat.Dense
	counts []int         // of each rank's rows
	whole  *mat.VecDense // room for all ranks' parts of a vector
}

// apply sets y to Ax.
func (a *matrix) apply(y, x *mat.VecDense) error {
	err := mpi.Allgatherv(a.comm, x.RawVector().Data, a.whole.RawVector().Data, a.counts)
	y.MulVec(a.rows, a.whole)
	return err
}

func (a *matrix) dot(x, y *mat.VecDense) (float64, error) {
	return mpi.AllreduceValue(a.comm, mat.Dot(x, y), mpi.Sum)
}

func (a *matrix) solve(b *mat.VecDense) (x *mat.VecDense, steps int, err error) {
	x, ap := mat.NewVecDense(b.Len(), nil), mat.NewVecDense(b.Len(), nil)
	r, p := mat.VecDenseCopyOf(b), mat.VecDenseCopyOf(b)
	rr, err := a.dot(r, r)
	for ; err == nil && math.Sqrt(rr) > tolerance; steps++ {
		if steps == order {
			return nil, 0, fmt.Errorf("no convergence in %d steps", steps)
		}
		if err := a.apply(ap, p); err != nil {
			return nil, 0, err
		}
		var pap float64
		if pap, err = a.dot(p, ap); err != nil {
			return nil, 0, err
		}
		x.AddScaledVec(x, rr/pap, p)
		r.AddScaledVec(r, -rr/pap, ap)
		before := rr
		rr, err = a.dot(r, r)
		p.AddScaledVec(r, rr/before, p)
	}
	return x, steps, err
}

func main() { mpi.Main(run) }

func run(_ context.Context, world *mpi.Comm) error {
	if world.Size() > order {
		return fmt.Errorf("%d ranks leave some with no rows", world.Size())
	}
	first := order * world.Rank() / world.Size()
	n := order*(world.Rank()+1)/world.Size() - first
	counts, err := mpi.AllgatherValue(world, n)
	if err != nil {
		return err
	}
	a := &matrix{world, mat.NewDense(n, order, nil), counts, mat.NewVecDense(order, nil)}
	a.rows.Apply(func(i, j int, _ float64) float64 { return math.Pow(0.5, math.Abs(float64(first+i-j))) }, a.rows)

	known, b := mat.NewVecDense(n, nil), mat.NewVecDense(n, nil)
	for i := range n {
		known.SetVec(i, math.Sin(float64(first+i)))
	}
	if err := a.apply(b, known); err != nil {
		return err
	}
	x, steps, err := a.solve(b)
	if err != nil {
		return err
	}

	x.SubVec(x, known)
	wrong, err := mpi.AllreduceValue(world, x.Norm(math.Inf(1)), mpi.Max)
	switch {
	case err != nil:
		return err
	case !(wrong < 100*tolerance):
		return fmt.Errorf("the solution is wrong by %g", wrong)
	case world.Rank() == 0:
		fmt.Printf("solved %d equations in %d steps\n", order, steps)
	}
	return nil
}
