// Farm hands tasks of uneven cost to whichever rank is free, and takes the results
// in the order of the tasks. Each task factors a number, so rank 0 can check it.
//
//	go build ./mpi/examples/farm && mpirun -n 4 ./farm
package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/mpi"
)

const tasks, firstNumber = 200, 1_000_000_000_000

type task struct {
	Index, Number int
}

type result struct {
	Index   int
	Factors []int
}

func (t task) run() result {
	r, n := result{Index: t.Index}, t.Number
	for p := 2; p*p <= n; p++ {
		for ; n%p == 0; n /= p {
			r.Factors = append(r.Factors, p)
		}
	}
	if n > 1 {
		r.Factors = append(r.Factors, n)
	}
	return r
}

func main() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() > 0 {
			return work(ctx, world)
		}
		results, err := farm(ctx, world)
		if err != nil {
			return err
		}
		return check(results)
	})
}

// work answers tasks until it gets a nil one.
func work(ctx context.Context, world *mpi.Comm) error {
	for {
		t, _, err := mpi.RecvValue[*task](ctx, world, 0, 0)
		if t == nil {
			return err
		}
		if err := mpi.SendValue(world, t.run(), 0, 0); err != nil {
			return err
		}
	}
}

// farm gives each worker a task, and another whenever it answers.
func farm(ctx context.Context, world *mpi.Comm) ([]result, error) {
	given := 0
	next := func() *task {
		if given == tasks {
			return nil
		}
		given++
		return &task{given - 1, firstNumber + given - 1}
	}
	for worker := 1; worker < world.Size(); worker++ {
		if err := mpi.SendValue(world, next(), worker, 0); err != nil {
			return nil, err
		}
	}
	results := make([]result, tasks)
	for i := range tasks {
		if world.Size() == 1 {
			results[i] = next().run()
			continue
		}
		r, status, err := mpi.RecvValue[result](ctx, world, mpi.AnySource, 0)
		if err != nil {
			return nil, err
		}
		results[r.Index] = r
		if err := mpi.SendValue(world, next(), status.Source, 0); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func check(results []result) error {
	primes := 0
	for i, r := range results {
		product := 1
		for _, p := range r.Factors {
			product *= p
		}
		if product != firstNumber+i {
			return fmt.Errorf("result %d is %v, whose product is not %d", i, r.Factors, firstNumber+i)
		}
		if len(r.Factors) == 1 {
			primes++
		}
	}
	fmt.Printf("factored %d numbers in order, of which %d are prime\n", len(results), primes)
	return nil
}
